"""What a model makes of a text that it did not write."""
