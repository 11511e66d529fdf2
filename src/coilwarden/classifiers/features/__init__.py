"""Scaling, context from earlier records, and what the training data looked like."""
