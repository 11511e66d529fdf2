"""What is normal on one plant: the evidence that is gathered, the rules that follow from it, and their checks."""
