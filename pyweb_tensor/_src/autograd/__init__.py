"""Reverse-mode differentiation of nodes. The public names are in `api/gradients.py`."""
