"""Logs, metrics and health checks, alike for the worker and the trainer."""
