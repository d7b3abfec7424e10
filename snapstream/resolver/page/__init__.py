"""The resolver's page and JSON API. They run in a process of their own, so they never hold up resolving."""
