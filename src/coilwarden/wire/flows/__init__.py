"""The flow meter and its dialects."""
