"""Distilling communities into the projector, and judging the result: its drift, and the gate."""
