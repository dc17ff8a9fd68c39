"""Optimisers, and the batched kernel that fits trees passed as data."""
