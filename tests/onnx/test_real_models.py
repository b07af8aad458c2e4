import io
import warnings

import numpy as np
import onnxruntime
import pytest
import torch
from graphs import assert_matches, dispatches, normal
from huggingface_hub import hf_hub_download
from torch import nn

import pyweb_tensor as pw

MINILM = "Xenova/all-MiniLM-L6-v2"


def tokens(batch, length):
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    mask = (np.arange(length) < length - np.arange(batch)[:, None] * 3).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}


@pytest.fixture(params=["on_numpy", pytest.param("device", marks=pytest.mark.slow)], autouse=True)
def where(request):
    """A software adapter takes long to compile these models' products."""
    request.getfixturevalue(request.param)


def test_minilm():
    path = hf_hub_download(MINILM, "onnx/model.onnx")
    ours = assert_matches(path, tokens(2, 8), tokens(1, 12), tolerance=1e-4)
    assert dispatches(ours, tokens(1, 12)) <= 60


def test_quantized_minilm():
    """A last-bit difference can move an activation to the next of its 256 levels."""
    path, feed = hf_hub_download(MINILM, "onnx/model_quantized.onnx"), tokens(2, 8)
    before, ours = pw.stats().live_bytes, pw.onnx.InferenceSession(path)
    found = ours.run(None, feed)[0].numpy().ravel()
    expected = onnxruntime.InferenceSession(path).run(None, feed)[0].ravel()
    assert found @ expected / np.linalg.norm(found) / np.linalg.norm(expected) > 0.995
    assert pw.stats().live_bytes - before < 30e6


def normed(inputs, outputs, window, stride):
    norm = nn.BatchNorm2d(outputs)
    for values in (norm.weight.data, norm.running_var):
        values.uniform_(0.5, 1.5)
    for values in (norm.bias.data, norm.running_mean):
        values.normal_(0, 0.1)
    return nn.Sequential(nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False), norm)


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            normed(inputs, outputs, 3, stride), nn.ReLU(), normed(outputs, outputs, 3, 1)
        )
        self.shortcut = nn.Identity() if stride == 1 else normed(inputs, outputs, 1, stride)

    def forward(self, x):
        return (self.body(x) + self.shortcut(x)).relu()


def test_resnet18():
    torch.manual_seed(0)
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = normed(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    network = nn.Sequential(*stem, *map(Block, widths, widths[1:]), *head).eval()
    file, x = io.BytesIO(), normal(1, 3, 64, 64)
    with warnings.catch_warnings(action="ignore"):  # The newer exporter needs more packages.
        torch.onnx.export(network, (torch.tensor(x),), file, input_names=["x"], dynamo=False)
    ours = assert_matches(file.getvalue(), {"x": x}, tolerance=1e-4)
    assert dispatches(ours, {"x": x}) <= 50
