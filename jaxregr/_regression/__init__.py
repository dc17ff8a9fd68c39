"""Fits of models that the user names."""
