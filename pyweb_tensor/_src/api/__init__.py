"""The NumPy-style functions, one module a topic."""
