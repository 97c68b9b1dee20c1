"""The shipped colour themes."""
