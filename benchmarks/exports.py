"""The model rows in `transformers`: their files for the other libraries, and their references."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from numpy.typing import NDArray
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

from benchmarks.inference import DISTILBERT, OPTIMIZED, WHISPER, Inference

OPSET = 17
# The default exports checks for NaN, which ONNX Runtime Web would run on the CPU.
PLAIN_ATTENTION = {"attn_implementation": "eager"}

transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]


class Encoder(torch.nn.Module):
    """A model as a function from one tensor to another."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> Any:
        return self.model(x)[0]

    def export(self, example: torch.Tensor, path: Path) -> None:
        _export(self, (example,), path, ["x"], ["y"], {})


class DecodingStep(torch.nn.Module):
    """From a token, its position and each layer's keys and values, to the next of each."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, token: torch.Tensor, position: torch.Tensor, *past: torch.Tensor) -> Any:
        cache = _cache(past)
        sees_all = past[0].new_zeros(1, 1, 1, 1)
        logits = self.model(
            token, position_ids=position, past_key_values=cache, attention_mask=sees_all
        ).logits
        return logits.argmax(-1).int(), *_contents(cache)


class Decoder(torch.nn.Module):
    """Greedy tokens, each read as it is made."""

    def __init__(self, model: Any, count: int) -> None:
        super().__init__()
        self.step, self.count = DecodingStep(model), count

    def forward(self, token: torch.Tensor) -> torch.Tensor:
        tokens, past = [], self._past(0)
        for position in range(self.count):
            token, *past = self.step(token, torch.full_like(token, position), *past)
            tokens.append(token.item())
        return torch.tensor(tokens)

    def export(self, example: torch.Tensor, path: Path) -> None:
        _export_step(self.step, example, self._past(2), {}, path)

    def _past(self, length: int) -> list[torch.Tensor]:
        config, like = self.step.model.config, self.step.model.lm_head.weight
        shape = (1, config.n_head, length, config.n_embd // config.n_head)
        return [like.new_zeros(shape) for _ in range(2 * config.n_layer)]


class Listening(torch.nn.Module):
    """From a spectrogram to the keys and values that each layer of Whisper's decoder attends to."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        hidden = self.model.model.encoder(x)[0]
        layers = [layer.encoder_attn for layer in self.model.model.decoder.layers]
        return tuple(
            project(hidden).unflatten(2, (layer.num_heads, -1)).transpose(1, 2)
            for layer in layers
            for project in (layer.k_proj, layer.v_proj)
        )


class TranscribingStep(DecodingStep):
    """After its own keys and values, it takes those of the sound."""

    def forward(self, token: torch.Tensor, position: torch.Tensor, *past: torch.Tensor) -> Any:
        count, config = len(past) // 2, self.model.config
        own, heard = _cache(past[:count]), _cache(past[count:])
        hidden = self.model.model.decoder(
            token,
            position_ids=position,
            past_key_values=transformers.EncoderDecoderCache(own, heard),
            attention_mask=past[0].new_zeros(1, 1, 1, 1),
            # Only its presence counts, once the cache has its keys and values.
            encoder_hidden_states=past[0].new_zeros(1, 1, config.d_model),
        )[0]
        return self.model.proj_out(hidden).argmax(-1).int(), *_contents(own)


class Transcriber(torch.nn.Module):
    """Greedy tokens for a spectrogram, each read as it is made."""

    def __init__(self, model: Any, count: int) -> None:
        super().__init__()
        self.listen, self.step, self.count = Listening(model), TranscribingStep(model), count

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heard, token = self.listen(x), x.new_zeros(1, 1, dtype=torch.int32)
        tokens, past = [], [each[:, :, :0] for each in heard]
        for position in range(self.count):
            token, *past = self.step(token, torch.full_like(token, position), *past, *heard)
            tokens.append(token.item())
        return torch.tensor(tokens)

    def export(self, example: torch.Tensor, path: Path) -> None:
        heard, token = self.listen(example), torch.zeros(1, 1, dtype=torch.int32)
        named = {f"heard_{i}": each for i, each in enumerate(heard)}
        _export(self.listen, (example,), path.with_name("encoder.onnx"), ["x"], [*named], {})
        _export_step(self.step, token, [each[:, :, :2].clone() for each in heard], named, path)


def _cache(parts: Sequence[torch.Tensor]) -> Any:
    cache = transformers.DynamicCache()
    for layer in range(len(parts) // 2):
        cache.update(parts[2 * layer], parts[2 * layer + 1], layer)
    return cache


def _contents(cache: Any) -> list[torch.Tensor]:
    return [part for layer in cache.layers for part in (layer.keys, layer.values)]


def _export_step(
    step: DecodingStep,
    token: torch.Tensor,
    past: list[torch.Tensor],
    fixed: dict[str, torch.Tensor],
    path: Path,
) -> None:
    """`past` has two positions. The `fixed` inputs are the same at every step."""
    inputs, outputs = ([f"{name}_{i}" for i in range(len(past))] for name in ("past", "present"))
    axes = {name: {2: "before"} for name in inputs} | {name: {2: "after"} for name in outputs}
    arguments = (token, torch.full_like(token, 2), *past, *fixed.values())
    _export(step, arguments, path, ["x", "position", *inputs, *fixed], ["y", *outputs], axes)


def open_model(work: Inference, folder: Path) -> Encoder | Decoder | Transcriber:
    model = getattr(transformers, work.architecture).from_pretrained(folder, **PLAIN_ATTENTION)
    if work.architecture == WHISPER:
        return Transcriber(model, work.output[0]).eval()
    return (Decoder(model, work.output[0]) if work.op == "decode" else Encoder(model)).eval()


def write_model(work: Inference, folder: Path, example: NDArray[Any]) -> Any:
    """Write the row's files, and return its output in float64."""
    torch.manual_seed(0)
    architecture = getattr(transformers, work.architecture)
    fresh = architecture(architecture.config_class(**work.config))
    for vector in fresh.state_dict().values():
        if vector.ndim == 1:  # Biases, scales and running statistics start as zeros and ones.
            vector += (torch.rand_like(vector) - 0.5) / 10
    fresh.save_pretrained(folder)
    model, x = open_model(work, folder), torch.from_numpy(example)
    with torch.no_grad():
        model.export(x, folder / "model.onnx")
        if kind := OPTIMIZED.get(work.architecture):
            config = transformers.AutoConfig.from_pretrained(folder)
            sizes = config.num_attention_heads, config.hidden_size
            fusions = FusionOptions(kind)
            # WebGPU lacks this op, and a node on the CPU rules out graph capture.
            fusions.enable_embed_layer_norm &= work.architecture != DISTILBERT
            optimized = optimize_model(
                str(folder / "model.onnx"), kind, *sizes, fusions, opt_level=0
            )
            optimized.save_model_to_file(str(folder / "optimized.onnx"))
        return model.double()(x.double() if x.is_floating_point() else x)


def _export(
    module: torch.nn.Module,
    arguments: tuple[Any, ...],
    path: Path,
    inputs: list[str],
    outputs: list[str],
    axes: dict[str, dict[int, str]],
) -> None:
    """By tracing, as most published graphs were made."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            arguments,
            path,
            input_names=inputs,
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
