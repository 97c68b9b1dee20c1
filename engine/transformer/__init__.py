"""The model itself: its config, its weights and its one forward pass."""
