"""What only live use needs: the capture program, the store, delivery, and the dashboard."""
