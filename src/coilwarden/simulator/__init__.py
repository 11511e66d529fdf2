"""A simulated gas pipeline, for the demo and tests."""
