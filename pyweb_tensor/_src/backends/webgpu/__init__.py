"""The `"webgpu"` device, over one of two drivers: the JS bridge or wgpu-py."""
