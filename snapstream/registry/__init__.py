"""Stored models, the pointer to the live one, and the trainer's lease, all on the `models` topic."""
