"""Putting a pipeline together. Whatever can be refused is, before the weights are fetched."""

import os
from collections.abc import Callable, Mapping, MutableMapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, Unpack, overload
from urllib.parse import urlsplit

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src.backends.steps import Steps, run_async
from pyweb_tensor._src.graph.dtypes import DType, as_dtype
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.io.contents import Contents, Progress
from pyweb_tensor._src.io.files import is_url
from pyweb_tensor._src.io.sources import ModelSource, hub_file
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.reading import synchronize
from pyweb_tensor._src.tensor.typing import DTypeLike
from pyweb_tensor.pipelines._chat import Chat, load_chat
from pyweb_tensor.pipelines._classification import (
    ImageClassification,
    ImageFeatureExtraction,
    Preprocessor,
)
from pyweb_tensor.pipelines._config import Config, read_config
from pyweb_tensor.pipelines._embedding import (
    POOLINGS,
    ExportedEncoder,
    FeatureExtraction,
    Recipe,
    load_recipe,
)
from pyweb_tensor.pipelines._entities import TokenClassification
from pyweb_tensor.pipelines._generation import UNSUPPORTED_SETTINGS, TextGeneration
from pyweb_tensor.pipelines._models.bert import Bert
from pyweb_tensor.pipelines._models.gpt2 import GPT2
from pyweb_tensor.pipelines._models.heads import (
    MaskPredictor,
    TextClassifier,
    TokenClassifier,
    span_finder,
)
from pyweb_tensor.pipelines._models.layers import RandomWeights, Weights, drop_repeated_head
from pyweb_tensor.pipelines._models.llama import Llama
from pyweb_tensor.pipelines._models.resnet import ResNet
from pyweb_tensor.pipelines._models.vit import PatchFeatures, ViT
from pyweb_tensor.pipelines._models.whisper import Whisper
from pyweb_tensor.pipelines._quantizing import load_packed, quantization_of
from pyweb_tensor.pipelines._speech import PLAIN_DECODING, AutomaticSpeechRecognition, Spectrogram
from pyweb_tensor.pipelines._task import Task
from pyweb_tensor.pipelines._text_tasks import FillMask, QuestionAnswering, TextClassification
from pyweb_tensor.pipelines._tokenizer.tokenizer import Tokenizer, load_tokenizer

if TYPE_CHECKING:  # Only an ONNX model loads that package.
    from pyweb_tensor.onnx._model import Model


class Architecture(NamedTuple):
    task: str
    model: Callable[[Config, Weights], nn.Module]
    prefix: str  # What a checkpoint with a head puts before the names of the rest.


EMBED, GENERATE, CLASSIFY = "feature-extraction", "text-generation", "image-classification"
SEE, TRANSCRIBE = "image-feature-extraction", "automatic-speech-recognition"
ALIASES = {"sentiment-analysis": "text-classification", "ner": "token-classification"}
ARCHITECTURES = {
    "bert": Architecture(EMBED, Bert, "bert"),
    "camembert": Architecture(EMBED, Bert, "roberta"),
    "distilbert": Architecture(EMBED, Bert, "distilbert"),
    "mpnet": Architecture(EMBED, Bert, "mpnet"),
    "roberta": Architecture(EMBED, Bert, "roberta"),
    "xlm-roberta": Architecture(EMBED, Bert, "roberta"),
    "gpt2": Architecture(GENERATE, GPT2, "transformer"),
    "llama": Architecture(GENERATE, Llama, "model"),
    "mistral": Architecture(GENERATE, Llama, "model"),
    "qwen2": Architecture(GENERATE, Llama, "model"),
    "qwen3": Architecture(GENERATE, Llama, "model"),
    "resnet": Architecture(CLASSIFY, ResNet, "resnet"),
    "vit": Architecture(CLASSIFY, ViT, "vit"),
    "dinov2": Architecture(SEE, PatchFeatures, "dinov2"),
    "whisper": Architecture(TRANSCRIBE, Whisper, "model"),
}


class Head(NamedTuple):
    """A task that every text encoder does, given the layers for it."""

    model: Callable[[Config, Weights], nn.Module]
    pipeline: Any
    suffix: str  # Of the class in `transformers` that has those layers.


HEADS = {
    "text-classification": Head(TextClassifier, TextClassification, "ForSequenceClassification"),
    "token-classification": Head(TokenClassifier, TokenClassification, "ForTokenClassification"),
    "question-answering": Head(span_finder, QuestionAnswering, "ForQuestionAnswering"),
    "fill-mask": Head(MaskPredictor, FillMask, "ForMaskedLM"),
}
# The pipelines whose options `pipeline` takes too.
CONFIGURABLE: dict[str, type[Task]] = {task: head.pipeline for task, head in HEADS.items()}
CONFIGURABLE |= {SEE: ImageFeatureExtraction, TRANSCRIBE: AutomaticSpeechRecognition}
ELSEWHERE = "For others, use transformers on pyweb_tensor.torch, after pw.torch.install()"
GENAI_CONFIG = "genai_config.json"  # What onnxruntime-genai's builder writes for config.json.
HAS_OWN_DTYPE = "an ONNX model, which has its own"
UNSUPPORTED = (
    *("auto_map", "quantization_config", "pruned_heads", "add_cross_attention"),
    *("per_layer_config", "attention_chunk_size", "kv_sharing_modes", "prefix"),
)


def _models(kind: str) -> dict[str, Callable[[Config, Weights], nn.Module]]:
    """By the tasks that a `model_type` does."""
    task, model, _ = ARCHITECTURES[kind]
    if task == EMBED:
        return {task: model} | {name: head.model for name, head in HEADS.items()}
    return {task: model} | ({SEE: PatchFeatures} if model is ViT else {})


def architecture(config: Config, task: str | None = None) -> Architecture:
    """The one that a config names. It has to do `task`, if that is given."""
    known = [kind for kind in ARCHITECTURES if task in (None, *_models(kind))]
    kind = config.get("model_type")
    if kind not in known:
        names = [kind, *config.get("architectures", []), config.get("architecture")]
        advice = f"{task or 'pipeline'} supports {', '.join(known)}. {ELSEWHERE}"
        if kind in ARCHITECTURES:
            advice = f"it is a model for {', '.join(_models(kind))}"
        named = " / ".join(str(name) for name in names if name) or "that config.json does not name"
        raise NotImplementedError(f"the architecture {named} is not supported; {advice}")
    for key in UNSUPPORTED:
        if config.get(key):
            raise config.refusal(key)
    config.require(is_causal=ARCHITECTURES[kind].task == GENERATE)
    config.require(transformers_weights="model.safetensors")
    names = [*map(str, config.get("architectures", []))]
    trained = [name for name, head in HEADS.items() if any(x.endswith(head.suffix) for x in names)]
    if task in HEADS and trained and task not in trained:
        raise NotImplementedError(f"{names[0]} is a model for {trained[0]}, and not for {task}")
    task = task or ARCHITECTURES[kind].task
    return ARCHITECTURES[kind]._replace(task=task, model=_models(kind)[task])


def precision(dtype: Any) -> DType:
    """That of the floats. Beside packed matrices, it is that of the cache."""
    if quantization_of(dtype):
        return pw.float16
    found = as_dtype(dtype)
    if found not in (pw.float32, pw.float16, pw.bfloat16):
        raise DTypeError(
            f"pipeline: dtype has to be float32, float16 or bfloat16, got {found}; "
            "or to quantize, 'q4', 'q5', 'q6' or 'q8'"
        )
    return found


def build(
    config: Config | Mapping[str, Any],
    tensors: MutableMapping[str, Any] | None = None,
    dtype: Any = "float32",
    seed: int = 0,
    drops_head: bool = False,
    task: str | None = None,
) -> Any:
    """A model from the weights in `tensors`, which it takes out, or else from random ones.

    With `drops_head`, an encoder may leave the head of another task unused. With no `task`, it is
    the model for the architecture's usual one.
    """
    config = config if isinstance(config, Config) else Config(config)
    task, model_class, prefix = architecture(config, task)
    kinds = precision(dtype), quantization_of(dtype)
    weights = RandomWeights(seed, *kinds) if tensors is None else Weights(tensors, prefix, *kinds)
    model = model_class(config, weights)
    weights.refuse_rest(task == EMBED or task in HEADS, drops_head)
    return model.eval()


class Options(NamedTuple):
    dtype: Any
    revision: str | None
    progress: Progress | None
    tokenizer: Any
    pooling: str | None
    normalize: bool | None

    def tokenizer_source(self, default: ModelSource) -> ModelSource:
        return ModelSource(self.tokenizer, progress=self.progress) if self.tokenizer else default

    def refuse(self, where: str, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise ValueError(f"pipeline: {name} does not apply to {where}")


def load(task: str, model: Any, options: Options) -> Steps[Any]:
    if task not in TASKS:
        raise ValueError(
            f"pipeline: no task is named {task!r}; the choices are {', '.join(TASKS)}. {ELSEWHERE}"
        )
    if options.pooling not in (None, *POOLINGS):
        raise ValueError(
            f"pipeline: pooling has to be in {list(POOLINGS)}, got {options.pooling!r}"
        )
    if task != EMBED:
        options.refuse(task, "pooling", "normalize")
    if options.dtype is not None:
        precision(options.dtype)
    yield from devices.open_default()
    name = os.fspath(model)
    if (urlsplit(name).path if is_url(name) else name).lower().endswith(".onnx"):
        if task not in (EMBED, GENERATE):
            raise NotImplementedError(
                f"pipeline: an ONNX file does only {EMBED} and {GENERATE}; see pw.onnx"
            )
        return (yield from _onnx_file(task, model, options))
    if (urlsplit(name).path if is_url(name) else name).lower().endswith(".gguf"):
        return (yield from _gguf_file(task, name, options))
    source = ModelSource(model, revision=options.revision, progress=options.progress)
    return (yield from _from_source(task, source, options))


def _gguf_file(task: str, location: str, options: Options) -> Steps[Any]:
    from pyweb_tensor._src.io.gguf import read_header
    from pyweb_tensor.pipelines._gguf import GGUFModel, with_gguf_contents

    def use(contents: Contents) -> Steps[Any]:
        source = GGUFModel(contents, (yield from read_header(contents)))
        settled = options._replace(dtype=options.dtype or source.dtype)
        return (yield from _from_source(task, source, settled))

    return (yield from with_gguf_contents(location, options.revision, options.progress, use))


def _from_source(task: str, source: ModelSource, options: Options) -> Steps[Any]:
    try:
        config = yield from read_config(source, "config.json", required=True)
        architecture(config, task)
    except (FileNotFoundError, NotImplementedError):
        if task != GENERATE or (yield from source.read(GENAI_CONFIG)) is None:
            raise
        return (yield from _exported_generation(source, None, options))
    if (yield from read_config(source, "adapter_config.json")).values:
        raise NotImplementedError(
            f"{source.name} has an adapter (adapter_config.json), which is not supported; merge "
            "it into the weights with PEFT's merge_and_unload()"
        )
    return (yield from TASKS[task](source, config, options))


def _model(
    source: ModelSource,
    config: Config,
    options: Options,
    drops_head: bool = False,
    task: str | None = None,
) -> Steps[Any]:
    tensors = yield from load_packed(source, quantization_of(options.dtype))
    is_packed = any(isinstance(x, nn.PackedMatrix) for x in tensors.values())
    dtype = options.dtype or ("float16" if is_packed else "float32")
    if config.get("tie_word_embeddings"):
        yield from drop_repeated_head(tensors)
    model = build(config, tensors, dtype, drops_head=drops_head, task=task)
    yield from synchronize()
    pw.empty_cache()  # What the weights were converted from.
    return model


def _recipe(source: ModelSource, options: Options) -> Steps[Recipe]:
    recipe = yield from load_recipe(source, options.pooling)
    return recipe if options.normalize is None else recipe._replace(normalize=options.normalize)


def _tokenizer(
    source: ModelSource, config: Config, options: Options, lower_case: bool = False
) -> Steps[Tokenizer]:
    if options.tokenizer:
        source = options.tokenizer_source(source)
        config = yield from read_config(source, "config.json")
    return (yield from load_tokenizer(source, config, lower_case))


def _extraction(source: ModelSource, config: Config, options: Options) -> Steps[Any]:
    recipe = yield from _recipe(source, options)
    tokenizer = yield from _tokenizer(source, config, options, recipe.lower_case)
    try:
        model = yield from _model(source, config, options, drops_head=recipe.is_stated)
    except FileNotFoundError:
        from pyweb_tensor.onnx._model import find_model

        if (exported := (yield from find_model(source))) is None:
            raise
        return _exported(exported, config, tokenizer, recipe, options)
    encode = pw.jit(lambda ids: recipe.pool(model(ids), ids))
    return FeatureExtraction(model, encode, tokenizer, recipe)


def _onnx_file(task: str, file: Any, options: Options) -> Steps[Any]:
    """Its settings are beside it, or else above it, where a model on the Hub has them."""
    from pyweb_tensor.onnx._model import read_from

    above = None
    if found := hub_file(file):
        above = ModelSource(found[0], revision=options.revision, progress=options.progress)
        source, name = above.folder_of(found[1]), found[1].rpartition("/")[2]
    else:
        options.refuse("an ONNX file that is not on the Hub", "revision")
        if not is_url(file) and not Path(file).expanduser().is_file():
            raise FileNotFoundError(f"there is no file {file}")
        source, name = ModelSource.beside(
            file if is_url(file) else Path(file).expanduser().absolute(), options.progress
        )
        folder, _, query = source.name.partition("?") if is_url(file) else (source.name, "", "")
        if Path(folder).name == "onnx":
            parent = folder.removesuffix("onnx") + (query and f"?{query}")
            above = ModelSource(parent, progress=options.progress)
    reading = read_from(source, name)
    if above and (yield from source.read("tokenizer.json")) is None:
        source = above
    if task == GENERATE:
        return (yield from _exported_generation(source, reading, options))
    source = options.tokenizer_source(source)
    config = yield from read_config(source, "config.json")
    recipe = yield from _recipe(source, options)
    tokenizer = yield from load_tokenizer(source, config, recipe.lower_case)
    return _exported((yield from reading), config, tokenizer, recipe, options)


def _exported(
    model: "Model", config: Config, tokenizer: Tokenizer, recipe: Recipe, options: Options
) -> FeatureExtraction:
    options.refuse(HAS_OWN_DTYPE, "dtype")
    is_own_recipe = options.pooling is None and options.normalize is None
    encoder = ExportedEncoder(pw.onnx.InferenceSession(model), config, recipe, is_own_recipe)
    return FeatureExtraction(encoder, encoder, tokenizer, recipe)


def _text_settings(
    source: ModelSource, config: Config, options: Options
) -> Steps[tuple[Tokenizer, Chat | None, Config]]:
    """What generating needs besides a model."""
    settings = yield from read_config(source, "generation_config.json")
    settings = settings if settings.values else config
    settings.require(**UNSUPPORTED_SETTINGS)
    if settings.get("cache_implementation") == "quantized":
        raise settings.refusal("cache_implementation='quantized'")
    tokenizer = yield from _tokenizer(source, config, options)
    chat = yield from load_chat(options.tokenizer_source(source), tokenizer.config)
    return tokenizer, chat, settings


def _generation(source: ModelSource, config: Config, options: Options) -> Steps[Any]:
    others = yield from _text_settings(source, config, options)
    try:
        model = yield from _model(source, config, options)
    except FileNotFoundError:
        from pyweb_tensor.onnx._model import find_model
        from pyweb_tensor.pipelines._models.exported import ExportedDecoder

        if (exported := (yield from find_model(source))) is None:
            raise
        options.refuse(HAS_OWN_DTYPE, "dtype")
        model = ExportedDecoder(exported, config)
    return TextGeneration(model, *others)


def _exported_generation(
    source: ModelSource, reading: "Steps[Model] | None", options: Options
) -> Steps[Any]:
    """Without a model that is to be read, it takes the one that genai_config.json names."""
    from pyweb_tensor.onnx._model import read_from
    from pyweb_tensor.pipelines._models.exported import ExportedDecoder, from_genai

    options.refuse(HAS_OWN_DTYPE, "dtype")
    if (genai := (yield from read_config(source, GENAI_CONFIG))).values:
        config = from_genai(genai)
    else:
        config = yield from read_config(source, "config.json", required=True)
    others = yield from _text_settings(source, config, options)
    model = yield from reading or read_from(source, config["filename"])
    return TextGeneration(ExportedDecoder(model, config), *others)


def _with_head(task: str, source: ModelSource, config: Config, options: Options) -> Steps[Any]:
    tokenizer = yield from _tokenizer(source, config, options)
    model = yield from _model(source, config, options, task=task)
    return HEADS[task].pipeline(model, tokenizer, config)


def _processor_settings(source: ModelSource, part: str) -> Steps[Config]:
    processor = yield from read_config(source, "processor_config.json")
    settings = Config(processor.get(part, {}), processor.name)
    if not settings.values:
        settings = yield from read_config(source, "preprocessor_config.json", required=True)
    return settings


def _vision(task: str, source: ModelSource, config: Config, options: Options) -> Steps[Any]:
    options.refuse(task, "tokenizer")
    config.require(num_channels=3)
    settings = yield from _processor_settings(source, "image_processor")
    preprocess = Preprocessor(settings, config["model_type"])
    model = yield from _model(source, config, options, drops_head=task == SEE, task=task)
    if task == SEE:
        return ImageFeatureExtraction(model, preprocess)
    return ImageClassification(model, config, preprocess)


def _transcription(source: ModelSource, config: Config, options: Options) -> Steps[Any]:
    settings = yield from read_config(source, "generation_config.json", required=True)
    settings.require(**PLAIN_DECODING)
    spectrogram = Spectrogram((yield from _processor_settings(source, "feature_extractor")))
    tokenizer = yield from _tokenizer(source, config, options)
    model = yield from _model(source, config, options)
    return AutomaticSpeechRecognition(model, tokenizer, spectrogram, settings)


TASKS: dict[str, Callable[[ModelSource, Config, Options], Steps[Any]]] = {
    EMBED: _extraction,
    GENERATE: _generation,
    CLASSIFY: partial(_vision, CLASSIFY),
    SEE: partial(_vision, SEE),
    TRANSCRIBE: _transcription,
    **{task: partial(_with_head, task) for task in HEADS},
}


class _Keywords(TypedDict, total=False):
    dtype: DTypeLike | None
    revision: str | None
    progress: Callable[[str, int, int], object] | None
    tokenizer: str | PathLike[str] | None
    pooling: str | None
    normalize: bool | None


@overload
async def pipeline(
    task: Literal["feature-extraction"], model: str | PathLike[str], **options: Unpack[_Keywords]
) -> FeatureExtraction: ...
@overload
async def pipeline(
    task: Literal["text-generation"], model: str | PathLike[str], **options: Unpack[_Keywords]
) -> TextGeneration: ...
@overload
async def pipeline(
    task: Literal["image-classification"], model: str | PathLike[str], **options: Unpack[_Keywords]
) -> ImageClassification: ...
@overload
async def pipeline(
    task: Literal["automatic-speech-recognition"], model: str | PathLike[str], **options: Any
) -> AutomaticSpeechRecognition: ...
@overload
async def pipeline(
    task: Literal["fill-mask"], model: str | PathLike[str], **options: Any
) -> FillMask: ...
@overload
async def pipeline(
    task: Literal["image-feature-extraction"], model: str | PathLike[str], **options: Any
) -> ImageFeatureExtraction: ...
@overload
async def pipeline(
    task: Literal["question-answering"], model: str | PathLike[str], **options: Any
) -> QuestionAnswering: ...
@overload
async def pipeline(
    task: Literal["text-classification", "sentiment-analysis"],
    model: str | PathLike[str],
    **options: Any,
) -> TextClassification: ...
@overload
async def pipeline(
    task: Literal["token-classification", "ner"], model: str | PathLike[str], **options: Any
) -> TokenClassification: ...
@overload
async def pipeline(task: str, model: str | PathLike[str], **options: Unpack[_Keywords]) -> Any: ...
async def pipeline(
    task: str,
    model: str | PathLike[str],
    *,
    dtype: DTypeLike | None = None,
    revision: str | None = None,
    progress: Callable[[str, int, int], object] | None = None,
    tokenizer: str | PathLike[str] | None = None,
    pooling: str | None = None,
    normalize: bool | None = None,
    **defaults: Any,
) -> Any:
    """Load a pretrained model with its tokenizer or preprocessing, as a function to call.

    Args:
        task: `"feature-extraction"`, `"text-generation"`, `"text-classification"`,
            `"token-classification"`, `"question-answering"`, `"fill-mask"`,
            `"image-classification"`, `"image-feature-extraction"` or
            `"automatic-speech-recognition"`. The result is the class of that name in
            `pw.pipelines`.
        model: A name on the Hugging Face Hub, or the URL or path of a folder with the same files.
            For feature extraction and text generation, also an `.onnx` file in such a folder, or
            a `.gguf` file. A file on the Hub is `owner/model/file`.
        dtype: Of the weights: float32 by default, or float16 or bfloat16. `"q4"`, `"q5"`,
            `"q6"` and `"q8"` pack the matrices into about so many bits a weight.
        revision: A branch, tag or commit on the Hub.
        progress: Called as `progress(file, done, total)` with the bytes of each download.
        tokenizer: Another model to take the tokenizer from. An ONNX file gets its pooling and
            truncation from there too.
        pooling: `"mean"`, `"cls"` or `"max"`, in place of what the model's files say.
        normalize: Whether to give vectors of unit length, in place of what the files say.
        defaults: Options for every call, such as `aggregation_strategy`. Feature extraction, text
            generation and image classification take theirs only in the call.
    """
    task = ALIASES.get(task, task)
    known = CONFIGURABLE[task]._options() if task in CONFIGURABLE else []
    if task in TASKS and (unknown := [name for name in defaults if name not in known]):
        raise TypeError(f"pipeline: got an unexpected keyword argument {unknown[0]!r} for {task}")
    options = Options(dtype, revision, progress, tokenizer, pooling, normalize)
    loaded = await run_async(load(task, model, options))
    if defaults:
        loaded._defaults = defaults
    return loaded
