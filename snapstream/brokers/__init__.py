"""Brokers on this machine, for the demo, tests and benchmarks."""
