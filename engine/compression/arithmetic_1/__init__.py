"""Frozen: archives and codes depend on every bit that is computed here, and `tests/golden` locks them."""
