"""Teachers learn communities from features and edges."""
