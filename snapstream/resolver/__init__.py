"""Which records are the same thing, decided without labels."""
