"""The messages on each topic, with their limits and errors. No I/O."""
