"""The sources of candidates. Each has its own batches and its own saved state."""
