"""The primitives, one record each."""
