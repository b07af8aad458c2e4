"""What `pw.pipeline` returns, for each task."""

from pyweb_tensor.pipelines.classification import *
from pyweb_tensor.pipelines.embedding import *
from pyweb_tensor.pipelines.generation import *

__all__ = ["FeatureExtraction", "ImageClassification", "TextGeneration", "TextStream"]
