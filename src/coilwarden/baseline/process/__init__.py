"""The process model: each point is predicted from its neighbours and the past, and the errors are watched."""
