"""The model rows: real architectures with seeded random weights. exports.py makes their files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.work import Floats, Work

# The fields of each `transformers` config that differ from its defaults.
MINILM = {
    "hidden_size": 384,
    "num_hidden_layers": 6,
    "num_attention_heads": 12,
    "intermediate_size": 1536,
}
RESNET_18 = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
DISTILBERT, WHISPER = "DistilBertForSequenceClassification", "WhisperForConditionalGeneration"
# ONNX Runtime's docs advise its transformer optimizer for these, so it gets that graph too.
OPTIMIZED = {"BertModel": "bert", "GPT2LMHeadModel": "gpt2", DISTILBERT: "bert"}
CLASSES = 1000
SMALL_VOCABULARY = 99


@dataclass(frozen=True)
class Inference(Work):
    """A model's forward pass; for "decode", greedy tokens from a prompt of one, or for a sound."""

    architecture: str = ""
    config: Mapping[str, Any] = field(default_factory=dict)

    def folder(self, inputs: Path) -> Path:
        """Where its `config.json`, `model.safetensors` and `model.onnx` are."""
        return inputs.with_name("-".join([self.architecture, *map(str, self.inputs[0])]))

    def files(self, library: str) -> list[str]:
        """Those in its folder that a library opens."""
        if library == "ours":
            return ["config.json", "model.safetensors", *["model.onnx"] * (self.op != "decode")]
        is_optimized = library == "ort" and self.architecture in OPTIMIZED
        has_encoder = self.architecture == WHISPER
        return ["model.onnx", *["optimized.onnx"] * is_optimized, *["encoder.onnx"] * has_encoder]


def minilm(batch: int, small: bool) -> Inference:
    config = {**MINILM}
    if small:
        config |= {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 32}
        config |= {"vocab_size": SMALL_VOCABULARY}
    shape = (batch, 8 if small else 128)
    return Inference(
        "model",
        inputs=(shape,),
        output=(*shape, config["hidden_size"]),
        run=_call,
        adjust=_make_tokens,
        dtype="token",
        architecture="BertModel",
        config=config,
    )


def distilbert(small: bool) -> Inference:
    """A classifier of texts. It has many labels, so that there are enough outputs to compare."""
    config = {"num_labels": 64}
    if small:
        config |= {"dim": 24, "n_layers": 1, "hidden_dim": 32, "vocab_size": SMALL_VOCABULARY}
    return Inference(
        "model",
        inputs=((1, 8 if small else 128),),
        output=(1, config["num_labels"]),
        run=_call,
        adjust=_make_tokens,
        dtype="token",
        architecture=DISTILBERT,
        config=config,
    )


def whisper(small: bool) -> Inference:
    """Whisper-tiny, from the spectrogram of 30 seconds to 64 tokens after the token 0."""
    width, heads, bands, positions = (16, 2, 8, 10) if small else (384, 6, 80, 1500)
    config: dict[str, Any] = {"d_model": width, "num_mel_bins": bands}
    config |= {"max_source_positions": positions, "init_std": 0.5 if small else 0.05}
    config |= {f"{role}_token_id": 0 for role in ("pad", "bos", "eos", "decoder_start")}
    config["vocab_size"] = SMALL_VOCABULARY if small else 51865
    for side in ("encoder", "decoder"):
        config |= {f"{side}_attention_heads": heads, f"{side}_ffn_dim": 4 * width}
        config[f"{side}_layers"] = 1 if small else 4
    return Inference(
        "decode",
        inputs=((1, bands, 2 * positions),),
        output=(6 if small else 64,),
        run=_call,
        tolerance=0,
        options={"heads": heads, "headWidth": width // heads},
        architecture=WHISPER,
        config=config,
    )


def resnet(batch: int, small: bool) -> Inference:
    config: dict[str, Any] = {**RESNET_18, "num_labels": CLASSES}
    if small:
        config |= {"depths": [1, 1], "hidden_sizes": [4, 8], "embedding_size": 4}
    side = 32 if small else 224
    return Inference(
        "model",
        inputs=((batch, 3, side, side),),
        output=(batch, CLASSES),
        run=_call,
        architecture="ResNetForImageClassification",
        config=config,
    )


def gpt2(small: bool) -> Inference:
    """Its weights are larger than a new model's, or it would only repeat its prompt."""
    config: dict[str, Any] = {"n_layer": 12, "n_head": 12, "n_embd": 768, "initializer_range": 0.05}
    if small:
        config = {"n_layer": 2, "n_head": 2, "n_embd": 16, "initializer_range": 0.5}
        config |= {"vocab_size": SMALL_VOCABULARY}
    return Inference(
        "decode",
        inputs=((1, 1),),
        output=(6 if small else 64,),
        run=_call,
        adjust=_make_tokens,
        dtype="token",
        tolerance=0,
        options={"heads": config["n_head"], "headWidth": config["n_embd"] // config["n_head"]},
        architecture="GPT2LMHeadModel",
        config={**config, "bos_token_id": None, "eos_token_id": None},
    )


def _call(model: Any, x: Any) -> Any:
    return model(x)


def _make_tokens(values: Floats) -> None:
    values[...] = np.floor((values.astype(np.float64) + 0.5) * SMALL_VOCABULARY)
