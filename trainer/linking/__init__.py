"""Learning the link ranker from a graph's own edges, and scoring it."""
