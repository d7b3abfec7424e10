"""Shaping communities for routing: settled, balanced, and carried over from one model to the next."""
