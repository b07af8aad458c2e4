"""The `"cpu"` device: the same plans, run by NumPy."""
