"""What operators do to a running system: look at it, wait for it, supervise it, replay and export."""
