"""The integer Numba backend."""
