"""What `pw.pipeline` returns, for each task."""

from pyweb_tensor.pipelines._classification import ImageClassification
from pyweb_tensor.pipelines._embedding import FeatureExtraction
from pyweb_tensor.pipelines._generation import TextGeneration, TextStream

__all__ = ["FeatureExtraction", "ImageClassification", "TextGeneration", "TextStream"]
