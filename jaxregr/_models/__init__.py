"""The fitted model, its statistics and its exports."""
