"""Where the forward pass runs."""
