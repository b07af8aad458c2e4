"""Kernel IR to WebAssembly with SIMD. A kernel is a module that does one task at each call."""
