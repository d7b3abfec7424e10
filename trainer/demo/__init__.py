"""`snapstream demo`: the whole system on one machine, with its counts proved."""
