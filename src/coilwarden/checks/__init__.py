"""What needs no learning: dangerous commands, scans, sweeps, floods and malformed messages."""
