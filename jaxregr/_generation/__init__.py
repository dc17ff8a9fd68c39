"""Superpositions of primitives: every one of them, or only the distinct models."""
