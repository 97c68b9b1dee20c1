"""From logits to a distribution, and from there to a token."""
