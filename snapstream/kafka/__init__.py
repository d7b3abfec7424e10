"""Connections, topics, the model registry, and local brokers."""
