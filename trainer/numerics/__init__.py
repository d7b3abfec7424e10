"""Work on rows of numbers, shared by the teachers, the projector and the scores."""
