"""Ranking an arrival's likeliest links, from a graph in memory or from the topics."""
