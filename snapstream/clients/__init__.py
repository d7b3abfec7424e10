"""What producers and consumers of the topics import."""
