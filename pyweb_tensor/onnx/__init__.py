"""Running ONNX models, with onnxruntime's names."""

from pyweb_tensor.onnx.session import InferenceSession, NodeArg
from pyweb_tensor.onnx_graph.model import ModelMetadata

__all__ = ["InferenceSession", "ModelMetadata", "NodeArg"]
