"""Kernel IR to WGSL. `launch.describe` makes of a kernel a shader and its parameters."""
