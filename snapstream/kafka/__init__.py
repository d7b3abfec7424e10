"""The connection, the topics, admin work, and the one reader and writer of records."""
