"""The records that the wire yields, device keys, and the interfaces of checks and models."""
