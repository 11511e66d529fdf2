"""Capture files to traffic, and traffic to tables."""
