"""`save` and `load`, with files that PyTorch writes and reads."""

import argparse
import collections
import dataclasses
import io
import json
import pickle
import tracemalloc
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support.pytorch import assert_alike, ours, real, run_installed

import pyweb_tensor as pw

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
WAYS = pytest.mark.parametrize(
    ("writer", "reader"), [(real, ours), (ours, real), (ours, ours)], ids=["in", "out", "back"]
)
FORMATS = pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])


def saved(torch, obj, is_zip=True, **options):
    torch.save(obj, file := io.BytesIO(), _use_new_zipfile_serialization=is_zip, **options)
    return file.getvalue()


def loaded(torch, data, **options):
    return torch.load(io.BytesIO(data), **options)


def tensors(torch):
    x = torch.arange(24.0).reshape(2, 3, 4)
    return {
        "dtypes": [(x - 3).long().to(getattr(torch, name)) for name in DTYPES.split()],
        "views": (x[1], x, x.permute(2, 0, 1), x[:, 1:, ::2], x[0, 0].expand(3, 4), x[1, 2, 3]),
        "empty": [torch.zeros(0), torch.zeros(2, 0), x[2:]],
        "tracked": [torch.ones(2, requires_grad=True) * 2, torch.nn.Parameter(x[0].clone())],
        "conjugate": (x[0] * (1 + 2j)).conj(),
    }


@WAYS
@FORMATS
def test_tensors(writer, reader, is_zip):
    found = loaded(reader, saved(writer, tensors(writer), is_zip))
    assert_alike(*((found, tensors(real)) if reader is ours else (tensors(ours), found)), 0, 0)
    assert [type(x) for x in found["tracked"]] == [reader.Tensor, reader.nn.Parameter]
    assert all(x.is_leaf for x in found["tracked"])
    assert found["views"][2].stride() == (1, 12, 4)
    found["views"][1].zero_()
    assert not any(x.any() for x in found["views"])


@WAYS
def test_wide_unsigned_integers_and_attributes(writer, reader):
    x = writer.tensor([1, 2**31 + 1], dtype=writer.uint32)
    weight = writer.nn.Parameter(writer.ones(1), requires_grad=False)
    x.note, weight.note = "a", "b"
    x, weight, again = loaded(reader, saved(writer, [x, weight, weight]))
    assert (x.tolist(), x.dtype, x.note) == ([1, 2**31 + 1], reader.uint32, "a")
    assert (weight.requires_grad, weight.note, again is weight) == (False, "b", True)


def plain_data(torch):
    state = collections.OrderedDict(b=1, a=2)
    state._metadata = {"": {"version": 1}}
    return [
        *(state, {1: None, (2, "a"): 2**80, None: float("inf")}, (1, [2]), {1, 2}, b"\xff\0", 1j),
        *(torch.Size([2, 3]), torch.bfloat16, torch.device("cuda", 0), torch.strided, "é😀"),
        *(collections.Counter("aab"), bytearray(b"a")),
    ]


@WAYS
def test_types_are_kept(writer, reader):
    found, expected = loaded(reader, saved(writer, plain_data(writer))), plain_data(reader)
    assert found == expected
    assert [*map(type, found)] == [*map(type, expected)]
    assert found[0]._metadata == expected[0]._metadata


@pytest.mark.parametrize("writer", [ours, real])
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_numpy_and_other_plain_data(writer, protocol):
    table = np.arange(6).reshape(2, 3)
    arrays = [table, table.T, table.astype(">f4"), table > 2, np.array(["é", "abc"]), np.zeros(0)]
    arrays += [table.astype("M8[D]"), np.array(2.5)]
    others = [np.float32(0.1), np.bool_(True), np.str_("a"), np.str_(""), np.dtype(">i2")]
    others += [argparse.Namespace(lr=0.1), collections.defaultdict(list, a=[1]), range(3)]
    others += [frozenset("a"), collections.deque([1], 2), slice(2)]
    found = loaded(ours, saved(writer, (arrays, others), pickle_protocol=protocol))
    for array, expected in zip(found[0], arrays, strict=True):
        assert (type(array), array.flags.writeable) == (np.ndarray, True)
        assert array.dtype.newbyteorder("=") == expected.dtype.newbyteorder("=")
        np.testing.assert_array_equal(array, expected)
    assert (found[1], [*map(type, found[1])]) == (others, [*map(type, others)])


@WAYS
def test_training_resumes_from_a_checkpoint(writer, reader):
    def start(torch):
        model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
        return model, torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)

    def step(torch, model, optimizer):
        optimizer.zero_grad()
        model(torch.randn(4, 3)).pow(3).sum().backward()
        optimizer.step()
        return [x.tolist() for x in model.state_dict().values()]

    first, second = start(writer), start(reader)
    step(writer, *first)
    data = saved(writer, [*(part.state_dict() for part in first), writer.get_rng_state()])
    expected = step(writer, *first)
    *states, random_state = loaded(reader, data)
    for part, state in zip(second, states, strict=True):
        part.load_state_dict(state)
    reader.set_rng_state(random_state)
    for pair in zip(step(reader, *second), expected, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-3)


@WAYS
def test_a_whole_model_has_to_be_asked_for(writer, reader):
    nn = writer.nn
    model = nn.Sequential(
        *(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Dropout(), nn.Linear(2, 4), nn.LayerNorm(4), nn.GELU()),
    ).eval()
    data = saved(writer, model)
    with pytest.raises(pickle.UnpicklingError, match="Sequential"):
        loaded(reader, data)
    twin = loaded(reader, data, weights_only=False)
    assert (type(twin), repr(twin)) == (reader.nn.Sequential, repr(model))
    found, expected = twin(reader.ones(1, 1, 3, 3)), model(writer.ones(1, 1, 3, 3))
    np.testing.assert_allclose(found.tolist(), expected.tolist(), atol=1e-5)


@dataclasses.dataclass
class Settings:
    width: int


class Network(ours.nn.Module):
    def __init__(self):
        super().__init__()
        self.recurrent = ours.nn.LSTM(2, 2)
        self.block = ours.nn.TransformerEncoderLayer(2, 1, 4, activation="gelu")
        self.squash, self.settings = ours.tanh, Settings(2)

    def forward(self, x):
        return self.squash(self.block(self.recurrent(x)[0]))


def test_a_checkpoint_of_the_programs_own_objects():
    model = Network().eval()
    optimizer = ours.optim.Adam(model.parameters())
    schedule = ours.optim.lr_scheduler.StepLR(optimizer, 2)
    data = saved(ours, [model, optimizer, schedule, Path("runs")])
    twin, its_optimizer, its_schedule, path = loaded(ours, data, weights_only=False)
    assert twin(ours.ones(3, 2)).tolist() == model(ours.ones(3, 2)).tolist()
    assert its_optimizer.param_groups[0]["params"][0] is next(twin.parameters())
    assert (its_schedule.optimizer, twin.settings, path) == (
        its_optimizer,
        Settings(2),
        Path("runs"),
    )


def test_only_a_layers_functions_are_reached_as_attributes():
    assert loaded(ours, saved(real, real.tanh), weights_only=False) is ours.tanh
    with pytest.raises(pw.FormatError, match="the attribute 'from_file'"):
        loaded(ours, saved(real, real.from_file), weights_only=False)


calls = []


def note():
    calls.append(1)


class Calling:
    def __reduce__(self):
        return note, ()


@FORMATS
@pytest.mark.parametrize(
    "load", [partial(loaded, ours), partial(loaded, ours, weights_only=False), pw.load]
)
def test_no_code_runs(load, is_zip):
    with pytest.raises(pw.FormatError, match=r"needs the global '.*\.note'"):
        load(saved(real, {"a": real.ones(1), "b": Calling()}, is_zip))
    with pytest.raises(pw.FormatError, match="NumPy array of dtype 'O8'"):
        load(saved(real, np.array([None]), is_zip))
    assert not calls


def rezipped(data, compression=zipfile.ZIP_STORED, /, **changes):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", compression) as new:
        for name in old.namelist():
            contents = changes.get(Path(name).stem, old.read(name))
            if contents is not None:
                new.writestr(name, contents)
    return file.getvalue()


def test_a_file_cannot_change_what_it_names():
    change = b"\x80\x02ctorch\nfloat32\n}X\x01\x00\x00\x00aK\x01sb."
    with pytest.raises(pw.FormatError, match="a change to a dtype"):
        loaded(ours, rezipped(saved(real, 1), data=change))
    assert not hasattr(ours.float32, "a")


def test_safe_globals():
    data = saved(ours, Settings(3))
    assert ours.serialization.get_unsafe_globals_in_checkpoint(data) == [f"{__name__}.Settings"]
    with ours.serialization.safe_globals([Settings]):
        assert loaded(ours, data) == Settings(3)
    with pytest.raises(pickle.UnpicklingError, match="add_safe_globals"):
        loaded(ours, data)


@pytest.mark.parametrize("writer", [ours, real], ids=["ours", "pytorch"])
def test_a_whole_model_loads_once_each_of_its_layers_is_allowed(writer):
    model = writer.nn.Sequential(writer.nn.Linear(2, 2), writer.nn.Tanh())
    data, allowed = saved(writer, model), [ours.nn.Sequential, ours.nn.Linear]
    with ours.serialization.safe_globals(allowed):
        (refused,) = ours.serialization.get_unsafe_globals_in_checkpoint(data)
        assert refused.endswith(".Tanh")
        with pytest.raises(pickle.UnpicklingError, match="Tanh"):
            loaded(ours, data)
    with ours.serialization.safe_globals([*allowed, ours.nn.Tanh]):
        found = loaded(ours, data)(ours.ones(2))
    assert found.tolist() == pytest.approx(model(writer.ones(2)).tolist(), abs=1e-6)


def test_other_archives():
    data = saved(real, real.tensor([1.0, 2.0]))
    assert loaded(ours, rezipped(data, zipfile.ZIP_DEFLATED)).tolist() == [1, 2]
    swapped = rezipped(data, byteorder=b"big", **{"0": np.array([1, 2], ">f4").tobytes()})
    assert loaded(ours, swapped).tolist() == pw.load(swapped).tolist() == [1, 2]
    narrow = saved(real, real.tensor([1.5, -2]).to(real.float8_e4m3fn))
    assert loaded(ours, narrow).tolist() == [1.5, -2]


@FORMATS
def test_a_long_pickle_and_directory(is_zip):
    data = saved(real, {f"{at:0100}": real.tensor(at) for at in range(2200)}, is_zip)
    assert pw.load(data)[f"{2199:0100}"].item() == 2199


GOOD = saved(real, {"w": real.full((4,), 3.0)})


@pytest.mark.parametrize("load", [partial(loaded, ours), pw.load])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html>", "HTML web page"),
        (pickle.dumps({"a": 1}), "a pickle"),
        (GOOD.replace(np.float32(3).tobytes(), bytes(4), 1), "damaged, in 'archive/data/0'"),
        (rezipped(GOOD, **{"0": None}), "storage '0' is missing"),
        (rezipped(GOOD, **{"0": bytes(8)}), "does not fit its storage"),
        (rezipped(GOOD, data=None), "no data.pkl"),
        (saved(real, real.eye(2).to_sparse()), "_rebuild_sparse_tensor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(load, data, message):
    with pytest.raises(pw.FormatError, match=message):
        load(data)


@FORMATS
def test_a_file_cut_anywhere(is_zip):
    data = saved(real, {"w": real.ones(4)}, is_zip)
    for size in [*range(16, len(data), 13), len(data) - 1]:
        with pytest.raises(pw.FormatError, match="cut off"):
            loaded(ours, data[:size])


def test_map_location():
    data = saved(real, real.ones(2))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        on_gpu = archive.read("archive/data.pkl").replace(b"\3\0\0\0cpu", b"\6\0\0\0cuda:1")
    data = rezipped(data, data=on_gpu)
    assert loaded(ours, data).is_cuda == ours.cuda.is_available()
    for place in ("cpu", ours.device("cpu"), {"cuda:1": "cpu"}, lambda storage, _: storage):
        x = loaded(ours, data, map_location=place)
        assert (x.device.type, x.tolist()) == ("cpu", [1, 1])
    assert loaded(ours, data, map_location="meta").is_meta
    assert loaded(real, saved(ours, ours.ones(2, device="meta"))).is_meta


def test_files_follow_one_another_in_a_stream():
    file = io.BytesIO(saved(ours, ours.ones(1), False) + saved(ours, ours.zeros(1)))
    assert [ours.load(file).item() for _ in range(2)] == [1, 0]


def test_a_failed_save_loses_nothing(tmp_path):
    ours.save(ours.ones(2), path := tmp_path / "x.pt")
    for bad in (lambda: 0, ours.multinomial(ours.zeros(2), 1)):
        with pytest.raises((pickle.PicklingError, RuntimeError)):
            ours.save([ours.zeros(2), bad], path)
    assert (list(tmp_path.iterdir()), real.load(path, mmap=True).tolist()) == ([path], [1, 1])


@FORMATS
def test_a_large_file_is_not_held_twice_and_may_be_replaced(tmp_path, is_zip):
    weights = {str(at): real.full((2**20,), float(at)) for at in range(8)}
    real.save(weights, path := tmp_path / "x.pt", _use_new_zipfile_serialization=is_zip)
    ours.load(io.BytesIO(GOOD))
    tracemalloc.start()
    with path.open("rb") as file:
        ours.load(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * path.stat().st_size
    found = ours.load(path, mmap=True)
    path.write_bytes(b"")
    assert found["7"].mean().item() == 7


@FORMATS
def test_pw_reads_the_tensors_by_their_paths(is_zip):
    expected = tensors(real)
    found = pw.load(saved(real, expected | {"epoch": 1, "array": np.eye(2)}, is_zip))
    assert found.pop("array").tolist() == np.eye(2).tolist()
    assert found.pop("conjugate").tolist() == expected.pop("conjugate").tolist()
    assert {name: (type(x), x.tolist()) for name, x in found.items()} == {
        f"{key}.{at}": (pw.Tensor, x.tolist())
        for key in expected
        for at, x in enumerate(expected[key])
    }


def test_pw_reads_a_model_s_folder(tmp_path):
    shards = {name: f"pytorch_model-{name}.bin" for name in "ab"}
    for name, shard in shards.items():
        real.save({name: real.ones(2)}, tmp_path / shard)
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shards}))
    assert list(pw.load(tmp_path)) == ["a", "b"]
    real.save({"c": real.ones(2)}, tmp_path / "pytorch_model.bin")
    assert pw.load(tmp_path, dtype=pw.float16)["c"].dtype == pw.float16


def test_safetensors_works_on_our_tensors(tmp_path):
    printed = run_installed(f"""
        import torch
        from safetensors import safe_open
        from safetensors.torch import load, load_file, save, save_file

        path = {str(tmp_path / "x.safetensors")!r}
        tensors = {{"a": torch.arange(6.0).view(2, 3).bfloat16(), "b": torch.tensor([True])}}
        save_file(tensors, path)
        for found in (load_file(path), load(save(tensors)), torch.load(path)):
            print(all(x.equal(found[k]) and x.dtype == found[k].dtype for k, x in tensors.items()))
        with safe_open(path, framework="pt") as file:
            print(file.get_tensor("a").shape, file.get_slice("a")[1, 1:].tolist())
    """)
    assert printed == "True\nTrue\nTrue\ntorch.Size([2, 3]) [4.0, 5.0]\n"
