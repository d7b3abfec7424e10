"""The long-running trainer: its store, refresh loop and reconciler."""
