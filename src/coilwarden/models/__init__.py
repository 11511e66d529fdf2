"""The model file, the kinds of model, and migrations."""
