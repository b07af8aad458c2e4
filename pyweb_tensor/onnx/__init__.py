"""Running ONNX models, with onnxruntime's names."""

from pyweb_tensor.onnx._model import ModelMetadata
from pyweb_tensor.onnx._session import InferenceSession, NodeArg

__all__ = ["InferenceSession", "ModelMetadata", "NodeArg"]
