"""The front end of Python kernels: from a function's source to the statement IR."""
