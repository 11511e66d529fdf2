"""The one loop, for tables, captures, live links and evaluation."""
