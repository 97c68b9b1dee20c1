"""Why a model chose a token: the lens, attention, the shares of its parts, and sweeps that change one thing."""
