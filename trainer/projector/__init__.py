"""Distillation of a lesson into the projector, its centroids and its route tables."""
