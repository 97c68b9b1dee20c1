"""What computes. It knows nothing of the interface."""
