"""pyweb_tensor on the model rows: the peers' ONNX graph, and the model that a pipeline builds."""

import importlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import pyweb_tensor as pw
from benchmarks import data
from benchmarks.inference import DISTILBERT, WHISPER, Inference
from benchmarks.protocol import Job
from benchmarks.workers.launches import launch_timer, watch_memory, with_figures
from benchmarks.workers.tasks import Timer
from benchmarks.workers.timing import time_once

Model = Callable[[Any], Any]
Opener = Callable[[Inference, Path], Model]


async def prepare_model(job: Job, task: str, work: Inference) -> dict[str, Timer]:
    """Decoding has no ONNX variant: a cache that grows would be recorded again at each length."""
    openers = {"ONNX": _open_graph, "pipeline": _open_architecture}
    if work.op == "decode":
        del openers["ONNX"]
    if job["cold"]:  # Only the first variant, as the other would find its shaders compiled.
        variant, open_ = next(iter(openers.items()))
        return {variant: _first_result(job, work, open_)}
    return {variant: await _prepare(job, task, work, open_) for variant, open_ in openers.items()}


def _first_result(job: Job, work: Inference, open_: Opener) -> Timer:
    """The library is loaded before the clock starts, as ONNX Runtime Web is."""
    importlib.import_module("pyweb_tensor." + ("onnx" if open_ is _open_graph else "pipelines"))

    async def run() -> list[Any]:
        model, x = _load(job, work, open_)
        output = model(x)
        return data.samples_of(np.asarray(output), work)

    return lambda: time_once(run)


def _load(job: Job, work: Inference, open_: Opener) -> tuple[Model, Any]:
    inputs = Path(job["inputs"])
    (array,) = data.read_inputs(inputs, work)
    return open_(work, work.folder(inputs)), array if work.op == "decode" else pw.tensor(array)


async def _prepare(job: Job, task: str, work: Inference, open_: Opener) -> Timer:
    peak = watch_memory()
    model, x = _load(job, work, open_)
    output: Any = None

    def launch() -> None:
        nonlocal output
        output = None
        output = model(x)
        if isinstance(output, pw.Tensor):
            pw.eval(output)

    timer = await launch_timer(job, task, launch, lambda: data.samples_of(output, work))
    weights = work.folder(Path(job["inputs"])) / "model.safetensors"
    return with_figures(timer, peak_bytes=peak(), weight_bytes=weights.stat().st_size)


def _open_graph(_work: Inference, folder: Path) -> Model:
    session = pw.onnx.InferenceSession(folder / "model.onnx")
    return lambda x: session.run(None, {"x": x})[0]


def _open_architecture(work: Inference, folder: Path) -> Model:
    """A pipeline without its tokenizer and its image reader, which the peers do not time either."""
    from pyweb_tensor._src.backends.steps import run_blocking
    from pyweb_tensor.pipelines._generation import Decoder, Generation
    from pyweb_tensor.pipelines._loading import build

    config = json.loads((folder / "config.json").read_text("utf-8"))
    task = "text-classification" if work.architecture == DISTILBERT else None
    model = build(config, pw.load(folder / "model.safetensors"), task=task)
    if work.architecture == WHISPER:
        return _transcriber(model, work.output[0])
    if work.op != "decode":
        return pw.jit(lambda x: model(x))
    decoder = Decoder(model)

    def generate(prompt: Any) -> Any:
        generation = Generation(decoder, prompt[0].tolist(), work.output[0])
        while not generation.is_done:
            run_blocking(generation.advance())
        return np.array(generation.tokens)

    return generate


def _transcriber(model: Any, count: int) -> Model:
    from pyweb_tensor._src.backends.steps import run_blocking
    from pyweb_tensor.pipelines._models.whisper import Rules
    from pyweb_tensor.pipelines._speech import Transcription, WindowDecoder

    decoder = WindowDecoder(model)
    listen: Model = pw.jit(lambda x: model.listen(x[0]))
    rules = Rules(pw.asarray(np.zeros((2, model.vocab_size), bool)), pw.asarray(np.int32(1)))

    def transcribe(spectrogram: Any) -> Any:
        tokens = Transcription(decoder, [0], count, model.vocab_size, listen(spectrogram), rules)
        return np.array(run_blocking(tokens.finished()))

    return transcribe
