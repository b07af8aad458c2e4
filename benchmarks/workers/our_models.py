"""pyweb_tensor on the model rows: the peers' ONNX graph, and the model that a pipeline builds."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import pyweb_tensor as pw
from benchmarks import data
from benchmarks.inference import Inference
from benchmarks.protocol import Job, Result, emit
from benchmarks.workers.launches import time_launches

Model = Callable[[Any], Any]


async def time_model(job: Job, task: str, work: Inference) -> Result:
    """Decoding has no ONNX variant: a cache that grows would be recorded again at each length."""
    if work.op != "decode":
        emit(result=await _time_variant(job, task, work, "ONNX", _open_graph))
    return await _time_variant(job, task, work, "pipeline", _open_architecture)


async def _time_variant(
    job: Job, task: str, work: Inference, variant: str, open_: Callable[[Inference, Path], Model]
) -> Result:
    (array,) = data.read_inputs(Path(job["inputs"]), work)
    folder, unrelated = work.folder(Path(job["inputs"])), pw.stats().live_bytes
    pw.reset_peak_bytes()
    start = time.perf_counter()
    model, x = open_(work, folder), array if work.op == "decode" else pw.tensor(array)
    load_ms = (time.perf_counter() - start) * 1000
    output: Any = None

    def launch() -> None:
        nonlocal output
        output = None
        output = model(x)
        if isinstance(output, pw.Tensor):
            pw.eval(output)

    result = await time_launches(job, task, launch)
    weight_bytes = (folder / "model.safetensors").stat().st_size
    peak_bytes = pw.stats().peak_bytes - unrelated
    result["figures"].update(load_ms=load_ms, peak_bytes=peak_bytes, weight_bytes=weight_bytes)
    return {**result, "variant": variant, "samples": data.samples_of(output, work)}


def _open_graph(_work: Inference, folder: Path) -> Model:
    session = pw.onnx.InferenceSession(folder / "model.onnx")
    return lambda x: session.run(None, {"x": x})[0]


def _open_architecture(work: Inference, folder: Path) -> Model:
    """A pipeline without its tokenizer and its image reader, which the peers do not time either."""
    from pyweb_tensor._src.backends.steps import run_blocking
    from pyweb_tensor.pipelines._generation import Decoder, Generation
    from pyweb_tensor.pipelines._loading import build

    config = json.loads((folder / "config.json").read_text("utf-8"))
    model = build(config, pw.load(folder / "model.safetensors"))
    if work.op != "decode":
        return pw.jit(lambda x: model(x))
    decoder = Decoder(model)

    def generate(prompt: Any) -> Any:
        generation = Generation(decoder, prompt[0].tolist(), work.output[0])
        while not generation.is_done:
            run_blocking(generation.advance())
        return np.array(generation.tokens)

    return generate
