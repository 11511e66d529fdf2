"""Scoring only, behind one streaming interface; and the model file."""
