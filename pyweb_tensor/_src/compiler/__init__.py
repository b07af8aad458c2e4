"""From a graph's structure to a plan of fused kernels. Nothing here sees data or a device."""
