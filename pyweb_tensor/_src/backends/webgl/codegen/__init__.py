"""Kernel IR to GLSL ES 3.0, as draws whose fragments each compute one texel of a result."""
