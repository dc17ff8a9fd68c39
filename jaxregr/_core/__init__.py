"""Expressions, primitives and data: what every other package shares."""
