"""Transformations of whole functions. `jit` records a call as one plan, and replays that."""
