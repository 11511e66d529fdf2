"""Capture bytes to flows and protocol messages. It does no I/O, passes no judgement, and is handed its clock."""
