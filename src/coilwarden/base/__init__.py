"""Errors, files, wording and workers; the kernel compiler and the bounded hash table."""
