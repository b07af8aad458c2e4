"""What `pw.pipeline` returns, for each task."""

from pyweb_tensor.pipelines._classification import ImageClassification, ImageFeatureExtraction
from pyweb_tensor.pipelines._embedding import FeatureExtraction
from pyweb_tensor.pipelines._entities import TokenClassification
from pyweb_tensor.pipelines._generation import TextGeneration, TextStream
from pyweb_tensor.pipelines._speech import AutomaticSpeechRecognition
from pyweb_tensor.pipelines._text_tasks import FillMask, QuestionAnswering, TextClassification

__all__ = [
    "AutomaticSpeechRecognition",
    "FeatureExtraction",
    "FillMask",
    "ImageClassification",
    "ImageFeatureExtraction",
    "QuestionAnswering",
    "TextClassification",
    "TextGeneration",
    "TextStream",
    "TokenClassification",
]
