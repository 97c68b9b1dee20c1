"""The shipped lessons."""
