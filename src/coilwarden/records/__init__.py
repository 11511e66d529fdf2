"""Column roles, records and verdicts: the types that every other package shares."""
