"""Running ONNX models, with onnxruntime's names."""

from pyweb_tensor.onnx._graph.model import ModelMetadata
from pyweb_tensor.onnx._session import InferenceSession, NodeArg

__all__ = ["InferenceSession", "ModelMetadata", "NodeArg"]
