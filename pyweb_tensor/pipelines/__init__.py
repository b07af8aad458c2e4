"""What `pw.pipeline` returns, for each task."""

from pyweb_tensor.pipelines._classification import *
from pyweb_tensor.pipelines._embedding import *
from pyweb_tensor.pipelines._generation import *

__all__ = ["FeatureExtraction", "ImageClassification", "TextGeneration", "TextStream"]
