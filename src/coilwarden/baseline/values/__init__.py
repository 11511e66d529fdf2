"""What values each point may take."""
