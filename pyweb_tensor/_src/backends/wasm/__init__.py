"""The `"wasm"` device: kernels compiled to WebAssembly, on a memory of their own."""
