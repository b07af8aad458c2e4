import asyncio
import io
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.damage import each_byte_changed

import pyweb_tensor as pw
from pyweb_tensor import nn, torch
from pyweb_tensor.optim import lr_scheduler

# Written by release 0.1.0 after three steps of `Run()`. Never write it again.
STORED = Path(__file__).with_name("checkpoint_v1.safetensors")
STORED_BY_TORCH = STORED.with_name("torch_save_v1.pt")  # By `torch.save` of 0.1.0, likewise.


class Run:
    def __init__(self, seed=0, width=8, kind=pw.optim.AdamW, jitted=False):
        pw.random.seed(seed)
        self.model = nn.Sequential(nn.Linear(4, width), nn.Dropout(0.25), nn.Linear(width, 1))
        self.opt = opt = kind(self.model.parameters(), lr=0.05)
        parts = [lr_scheduler.LinearLR(opt, total_iters=2), lr_scheduler.OneCycleLR(opt, 0.1, 20)]
        self.scheduler = lr_scheduler.SequentialLR(opt, parts, [2])
        self.parts = self.model, self.opt, self.scheduler
        self.step = pw.jit(self._step) if jitted else self._step

    def _step(self):
        x = pw.random.randn(16, 4)
        self.opt.zero_grad()
        loss = ((self.model(x) - x[:, :1]) ** 2).mean()
        loss.backward()
        self.opt.step()
        self.scheduler.step()
        return loss

    def train(self, steps):
        return [self.step().item() for _ in range(steps)]

    def saved(self):
        pw.save_checkpoint(file := io.BytesIO(), *self.parts)
        return file.getvalue()


@pytest.mark.parametrize("jitted", [False, True])
@pytest.mark.parametrize("steps_before_loading", [0, 5])
def test_a_resumed_run_follows_the_uninterrupted_one(tmp_path, jitted, steps_before_loading):
    path, first = tmp_path / "run.safetensors", Run(jitted=jitted)
    first.train(3)
    saving = pw.save_checkpoint_async(path, *first.parts, position={"epoch": 1, "at": [3, 0.5]})
    expected = first.train(4), first.saved()
    asyncio.run(saving)
    second = Run(seed=1, jitted=jitted)
    second.train(steps_before_loading)
    assert pw.load_checkpoint(path, *second.parts) == {"epoch": 1, "at": [3, 0.5]}
    assert (second.train(4), second.saved()) == expected
    assert list(tmp_path.iterdir()) == [path]


def test_the_stored_checkpoint_resumes():
    run = Run(seed=5)
    position = pw.load_checkpoint(STORED, *run.parts)
    assert position["step"] == run.scheduler.last_epoch == 3
    np.testing.assert_allclose(run.train(4), position["next_losses"], rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "spoil", "message"),
    [
        ({}, lambda data: data[:-9], "cut off"),
        ({}, lambda data: data.replace(b'checkpoint":"1', b'checkpoint":"2'), "lacks the checksum"),
        ({}, lambda data: data.replace(b'checkpoint":"1', b'checkpoint":"3'), "version 3"),
        ({}, lambda data: data.replace(b".checkpoint", b".checkpaint"), "no checkpoint"),
        ({}, lambda data: data.replace(b"2.bias", b"3.bias"), "3.bias"),
        ({}, lambda data: data.replace(b"total_steps", b"total_stops"), "total_steps"),
        ({}, lambda data: data.replace(b"Threefry", b"Fourfrys"), "generators"),
        ({}, lambda data: b"PK\3\4\x14\0\0\0" + data, "zip"),
        ({"width": 9}, bytes, "size mismatch"),
        ({"kind": pw.optim.SGD}, bytes, "not from SGD"),
    ],
)
def test_a_bad_checkpoint_changes_nothing(settings, spoil, message):
    run = Run(seed=1, **settings)
    if not settings:
        run.train(1)
    before = run.saved()
    with pytest.raises(pw.FormatError, match=message):
        pw.load_checkpoint(spoil(STORED.read_bytes()), *run.parts)
    assert run.saved() == before


def test_every_damaged_byte_is_noticed_before_anything_changes():
    first, second = Run(), Run(seed=1)
    first.train(1)
    data, before = first.saved(), second.saved()
    for damaged in each_byte_changed(data):
        with pytest.raises(pw.FormatError):
            pw.load_checkpoint(damaged, *second.parts)
    assert second.saved() == before


def test_a_checkpoint_is_a_safetensors_file(tmp_path):
    run = Run()
    pw.save_checkpoint(path := tmp_path / "run", *run.parts)
    assert load_file(path)["model.0.weight"].tolist() == run.model[0].weight.tolist()


def test_the_stored_torch_file_opens():
    found = torch.load(STORED_BY_TORCH)
    assert (found["half"].dtype, found["nest"][0][0].dtype) == (torch.bfloat16, torch.int64)
    assert [found.pop(key).tolist() for key in ("w", "half")] == [[[1.5, -2], [3, 4]], [0.5, 8]]
    assert found == {"nest": [(2**40, None), {3: "é", "low": -np.inf}], "epoch": 7}


def test_parts_may_be_left_out_but_not_made_up(tmp_path):
    run = Run()
    pw.load_checkpoint(STORED, run.model)
    assert run.model[0].weight.tolist() == pw.load(STORED)["model.0.weight"].tolist()
    pw.save_checkpoint(tmp_path / "run", run.model)
    with pytest.raises(pw.FormatError, match="without the optimizer"):
        pw.load_checkpoint(tmp_path / "run", run.model, run.opt)
