"""Scalar code in a subset of WGSL, which every GPU shares: its library, its text and its parser."""
