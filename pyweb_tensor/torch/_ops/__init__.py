"""The table of ops, by topic. `table.py` says how a definition becomes a function and a method."""
