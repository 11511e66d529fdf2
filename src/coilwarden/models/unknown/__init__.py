"""The verdict `Unknown`, for a row that is unlike normal data and is no known attack."""
