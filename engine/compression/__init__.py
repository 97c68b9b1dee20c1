"""Lossless compression with a model's odds."""
