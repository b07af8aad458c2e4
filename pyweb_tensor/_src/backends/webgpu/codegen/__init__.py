"""WGSL. `launch.describe` splits a kernel into a signature and parameters; `shader` writes it."""
