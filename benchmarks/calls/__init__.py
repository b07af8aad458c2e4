"""Single calls from every public family, each timed at two sizes beside CuPy or PyTorch."""
