"""Who may talk to whom, who may do what, and at what pace."""
