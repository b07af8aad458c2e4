"""Functions from nodes to nodes. They check shapes and dtypes, and compute nothing."""
