"""The tables behind link routes, and how many unseen links those routes find."""
