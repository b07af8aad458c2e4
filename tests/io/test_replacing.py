"""Saving over an earlier file, or an earlier set of shards."""

import itertools
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

import pyweb_tensor as pw
from pyweb_tensor import nn, torch

NAME = "model.safetensors"
SHARD_SIZES = {1: None, 2: 800, 4: 400}  # By the number of shards.
SAVES = {
    "w.safetensors": lambda path: pw.save({"w": pw.ones(1)}, path),
    "w.npz": lambda path: pw.save({"w": pw.ones(1)}, path),
    "w.npy": lambda path: pw.save(pw.ones(1), path),
    "w.pt": lambda path: torch.save({"w": torch.ones(1)}, path),
    "run": lambda path: pw.save_checkpoint(path, nn.Linear(1, 1)),
}


def save(folder, value, shards):
    folder.mkdir(exist_ok=True)
    weights = {f"w{n}": np.full(100, value, "f4") for n in range(4)}
    pw.save(weights, folder / NAME, max_shard_size=SHARD_SIZES[shards])


def values_in(folder):
    return [x.numpy()[0] for x in pw.load(folder).values()]


def names_for(shards):
    names = {f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)}
    return {NAME} if shards == 1 else {*names, f"{NAME}.index.json"}


def names_in(folder):
    return {path.name for path in folder.iterdir()}


@pytest.mark.parametrize("mode", [0o600, 0o664])
@pytest.mark.parametrize("name", SAVES)
def test_a_link_and_permissions_are_kept(tmp_path, name, mode):
    (target := tmp_path / "target").touch()
    target.chmod(mode)
    (link := tmp_path / name).symlink_to(target)
    SAVES[name](link)
    assert link.is_symlink() and pw.load(target) is not None
    assert stat.S_IMODE(target.stat().st_mode) == mode


def test_a_new_file_has_the_usual_permissions_and_any_name(tmp_path):
    (usual := tmp_path / "usual").touch()
    pw.save({}, path := tmp_path / ("w" * 255))
    assert path.stat().st_mode == usual.stat().st_mode


@pytest.mark.parametrize(("old", "new"), list(itertools.product(SHARD_SIZES, repeat=2)))
def test_nothing_stale_is_left_and_nothing_is_made_public(tmp_path, old, new):
    save(tmp_path, 1, old)
    for path in tmp_path.iterdir():
        path.chmod(0o600)
    save(tmp_path, 2, new)
    assert (names_in(tmp_path), values_in(tmp_path)) == (names_for(new), [2] * 4)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}


def test_files_that_no_index_ties_to_the_name_are_left(tmp_path):
    pw.save({}, tmp_path / "model-00001-of-00002.safetensors")
    save(tmp_path, 1, 1)
    assert len(names_in(tmp_path)) == 2


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize(("old", "new"), [(1, 1), (1, 2), (2, 1), (2, 2), (2, 4)])
def test_a_save_may_stop_at_any_moment(tmp_path, monkeypatch, old, new, has_links):
    """Before each change to the folder, a copy of it is what a killed process would leave."""
    folder, copies, countdown = tmp_path / "weights", [], None

    def watched(change):
        def call(*args, **options):
            nonlocal countdown
            if countdown is not None:
                countdown -= 1
                if countdown == 0:
                    copies.append(shutil.copytree(folder, tmp_path / str(len(copies))))
                    raise KeyboardInterrupt
            return change(*args, **options)

        return call

    def refuse(*_):
        raise PermissionError

    for owner, name in ((Path, "replace"), (Path, "unlink"), (os, "fsync")):
        monkeypatch.setattr(owner, name, watched(getattr(owner, name)))
    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    for moment in itertools.count(1):
        countdown = None
        save(folder, 1, old)
        countdown = moment
        try:
            save(folder, 2, new)
        except KeyboardInterrupt:
            assert values_in(copies[-1]) in ([1] * 4, [2] * 4)
            assert values_in(folder) in ([1] * 4, [2] * 4)
        else:
            break
    assert len(copies) > new
    assert {name for name in names_in(folder) if not name.endswith(".tmp")} == names_for(new)
