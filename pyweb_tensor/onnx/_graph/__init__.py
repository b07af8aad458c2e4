"""How an ONNX file becomes our own ops. `pyweb_tensor.onnx` is the public part."""
