"""Graphs: in memory, in folders, measured and generated."""
