"""Features, scorers and reasons."""
