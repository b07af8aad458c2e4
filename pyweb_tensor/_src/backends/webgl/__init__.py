"""The `"webgl"` device, for browsers that have no WebGPU."""
