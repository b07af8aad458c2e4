"""Putting a pipeline together. Whatever can be refused is, before the weights are fetched."""

from typing import Any

import pyweb_tensor as pw
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.dtypes import DType
from pyweb_tensor.engine.devices import devices
from pyweb_tensor.engine.reading import synchronize
from pyweb_tensor.io.sources import ModelSource
from pyweb_tensor.models import architectures
from pyweb_tensor.models.chat import load_chat
from pyweb_tensor.models.config import Config
from pyweb_tensor.models.files import read_config
from pyweb_tensor.models.preprocessing import Preprocessor
from pyweb_tensor.models.sampling import UNSUPPORTED
from pyweb_tensor.models.sentences import load_recipe
from pyweb_tensor.models.tokenizer import load_tokenizer
from pyweb_tensor.pipelines.classification import ImageClassification
from pyweb_tensor.pipelines.embedding import FeatureExtraction
from pyweb_tensor.pipelines.generation import TextGeneration


def load(task: str, model: Any, dtype: Any, revision: str | None, progress: Any) -> Steps[Any]:
    if task not in TASKS:
        raise ValueError(f"pipeline: no task is named {task!r}; the choices are {', '.join(TASKS)}")
    dtype = architectures.precision(dtype)
    yield from devices.open_default()
    source = ModelSource(model, revision=revision, progress=progress)
    config = yield from read_config(source, "config.json", required=True)
    architectures.architecture(config, task)
    return (yield from TASKS[task](source, config, dtype))


def _model(source: ModelSource, config: Config, dtype: DType) -> Steps[Any]:
    model = architectures.build(config, (yield from source.load_weights()), dtype)
    yield from synchronize()
    pw.empty_cache()  # What the weights were converted from.
    return model


def _extraction(source: ModelSource, config: Config, dtype: DType) -> Steps[Any]:
    recipe = yield from load_recipe(source)
    tokenizer = yield from load_tokenizer(source)
    model = yield from _model(source, config, dtype)
    encode = pw.jit(lambda ids: recipe.pool(model(ids), ids))
    return FeatureExtraction(model, encode, tokenizer, recipe)


def _generation(source: ModelSource, config: Config, dtype: DType) -> Steps[Any]:
    settings = yield from read_config(source, "generation_config.json")
    settings = settings if settings.values else config
    settings.require(**UNSUPPORTED)
    tokenizer = yield from load_tokenizer(source)
    chat = yield from load_chat(source, tokenizer.config)
    return TextGeneration((yield from _model(source, config, dtype)), tokenizer, chat, settings)


def _classification(source: ModelSource, config: Config, dtype: DType) -> Steps[Any]:
    config.require(num_channels=3)
    settings = yield from read_config(source, "preprocessor_config.json", required=True)
    preprocess = Preprocessor(settings, config["model_type"])
    return ImageClassification((yield from _model(source, config, dtype)), config, preprocess)


TASKS = {
    architectures.EMBED: _extraction,
    architectures.GENERATE: _generation,
    architectures.CLASSIFY: _classification,
}
