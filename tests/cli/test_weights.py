"""`download`, `convert` and `info FILE`."""

import json
import signal

import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch
from click.testing import CliRunner

from pyweb_tensor.cli import _commands as commands
from pyweb_tensor.cli._errors import ToolError
from pyweb_tensor.cli._server import serve

ARRAYS = {"w": np.linspace(0, 1, 600, dtype="f4").reshape(2, 300), "ids": np.arange(3, dtype="i8")}
WEIGHTS = safetensors.numpy.save(ARRAYS, metadata={"note": "a\x1b[2J"})
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in this process, which is far quicker, and in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / "w.safetensors").write_bytes(WEIGHTS)
    return lambda *args: CliRunner().invoke(commands.cli, args, catch_exceptions=False)


def save_onnx(path):
    weights = [onnx.numpy_helper.from_array(array, name) for name, array in ARRAYS.items()]
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], weights))
    onnx.save(model, path, save_as_external_data=True, location="data")


def test_info_lists_tensors_and_metadata(run):
    assert json.loads(run("info", "w.safetensors", "--json").stdout) == {
        "tensors": [
            {"name": "ids", "dtype": "int64", "shape": [3], "bytes": 24},
            {"name": "w", "dtype": "float32", "shape": [2, 300], "bytes": 2400},
        ],
        "elements": 603,
        "bytes": 2424,
        "metadata": {"note": "a\x1b[2J"},
    }
    lines = run("info", "w.safetensors").stdout.splitlines()
    assert lines[2].split() == ["w", "float32", "(2,", "300)", "2.4", "kB"]
    assert lines[-1] == r"note: 'a\x1b[2J'"


@pytest.mark.parametrize("source", ["w.safetensors", "w.npz", "w.onnx"])
def test_convert_casts_only_the_floats(run, source):
    np.savez("w.npz", **ARRAYS)
    save_onnx("w.onnx")
    assert json.loads(run("info", source, "--json").stdout)["bytes"] == 2424
    report = run("convert", source, "-o", "out.safetensors", "--dtype", "float16", "--json")
    assert json.loads(report.stdout)["tensors"] == 2
    run("convert", "out.safetensors", "-o", "out.npz")
    for found in (safetensors.numpy.load_file("out.safetensors"), np.load("out.npz")):
        np.testing.assert_array_equal(found["w"], ARRAYS["w"].astype("f2"), strict=True)
        np.testing.assert_array_equal(found["ids"], ARRAYS["ids"], strict=True)


def test_a_refused_conversion_changes_nothing(run, tmp_path):
    run("convert", "w.safetensors", "-o", "model.safetensors", "--max-shard-size", "100")
    (tmp_path / "link.safetensors").symlink_to("w.safetensors")
    (tmp_path / "short").write_bytes(WEIGHTS[:-1])
    np.savez("words.npz", w=ARRAYS["w"], words=["a"])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for args, message in [
        ("w.safetensors -o link.safetensors", "replace the input"),
        (". -o model-00002-of-00002.safetensors", "replace the input"),
        (". -o model.safetensors --max-shard-size 1GB", "replace the input"),
        (". -o model.safetensors", "replace the input"),
        ("short -o w.safetensors", "cut off"),
        ("words.npz -o w.safetensors", "not supported"),
        ("w.safetensors -o out.pt", "has to end in"),
    ]:
        with pytest.raises(ToolError, match=message):
            run("convert", *args.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_external_data_comes_only_from_the_model_s_folder(run, tmp_path):
    (folder := tmp_path / "model").mkdir()
    save_onnx(folder / "w.onnx")
    (folder / "data").rename("elsewhere")
    (folder / "data").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ToolError, match="outside its folder"):
        run("info", "model/w.onnx")


def test_download_copies_a_model_from_a_url(run, tmp_path, write_files):
    files = {"model.safetensors": WEIGHTS, "modules.json": b'[{"path": ""}, {"path": "1_Pooling"}]'}
    files["1_Pooling/config.json"] = b"{}"
    served = write_files(tmp_path / "served", files | {"bad.safetensors": "<html>Oh</html>"})
    with serve({"/": served}) as origin:
        report = json.loads(run("download", origin, "-o", "copy", "--json").stdout)
        with pytest.raises(ToolError, match="HTML"):
            run("download", f"{origin}/bad.safetensors", "-o", "copy")
    assert report["files"] == {name: len(data) for name, data in files.items()}
    copies = [path for path in (tmp_path / "copy").rglob("*") if path.is_file()]
    assert {p.relative_to(tmp_path / "copy").as_posix(): p.read_bytes() for p in copies} == files


def test_download_copies_a_model_that_has_only_a_bin_file(run, tmp_path, write_files):
    old = write_files(tmp_path / "old", {"config.json": "{}", "vocab.txt": "[UNK]"})
    torch.save({"w": torch.ones(3)}, old / "pytorch_model.bin")
    run("download", "old", "-o", "copy")
    assert files_in(tmp_path / "copy") == files_in(old)


def files_in(folder):
    return {
        path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")
    }


def save_onnx_with_tables(path):
    """An initializer in table.bin, and a constant of a subgraph in more/branch.bin."""

    def external(location):
        tensor = onnx.numpy_helper.from_array(ARRAYS["w"], location)
        (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
        (path.parent / location).write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, location)
        tensor.ClearField("raw_data")
        return tensor

    helper = onnx.helper
    constant = helper.make_node("Constant", [], ["c"], value=external("more/branch.bin"))
    branch = helper.make_graph([constant], "branch", [], [])
    choice = helper.make_node("If", ["x"], ["y"], then_branch=branch, else_branch=branch)
    graph = helper.make_graph([choice], "g", [], [], [external("table.bin")])
    path.write_bytes(helper.make_model(graph).SerializeToString())


@pytest.mark.parametrize("files", [(), ("onnx/model.onnx",)])
def test_download_copies_the_external_data_that_a_model_names(run, tmp_path, files):
    save_onnx_with_tables(tmp_path / "served/onnx/model.onnx")
    with serve({"/": tmp_path / "served"}) as origin:
        run("download", origin, *files, "-o", "copy")
        assert files_in(tmp_path / "copy") == files_in(tmp_path / "served")
        (tmp_path / "served/onnx/table.bin").unlink()
        with pytest.raises(ToolError, match=r"'table\.bin', which is not beside it"):
            run("download", origin, *files, "-o", "other")
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize(
    "leftover",
    [
        "generation_config.json",
        "1_Pooling/config.json",
        "model.safetensors",
        "model-00001-of-00002.safetensors",
        "onnx/model.onnx",
    ],
)
def test_download_refuses_a_folder_with_another_model_s_files(run, tmp_path, write_files, leftover):
    new = write_files(
        tmp_path / "new", {"config.json": "{}", "modules.json": '[{"path": "1_Pooling"}]'}
    )
    save_onnx_with_tables(new / "model.onnx")
    copy = write_files(
        tmp_path / "copy", dict.fromkeys([leftover, "config.json", "notes.txt"], "old")
    )
    before = files_in(copy)
    with pytest.raises(ToolError, match=f"copy has {leftover}, which new lacks"):
        run("download", "new", "-o", "copy")
    assert files_in(copy) == before
    (copy / leftover).unlink()
    run("download", "new", "-o", "copy")
    assert files_in(new).items() <= files_in(copy).items()
    assert (copy / "notes.txt").read_text() == "old"


def test_download_refreshes_every_format_that_the_folder_has(run, tmp_path, write_files):
    save_onnx_with_tables(tmp_path / "new/model.onnx")
    run("convert", "w.safetensors", "-o", "new/model.safetensors", "--max-shard-size", "100")
    write_files(tmp_path / "copy", {"model.onnx": "old"})
    run("download", "new", "-o", "copy")
    assert files_in(tmp_path / "copy") == files_in(tmp_path / "new")


def test_an_error_is_one_line(cli, tmp_path):
    result = cli("info", "absent.npz", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr == "Error: absent.npz: No such file or directory\n"


@pytest.mark.slow
def test_a_model_from_the_hub(run):
    folder = run("download", MINILM).stdout.strip()
    run("convert", MINILM, "-o", "minilm.npz")
    expected = safetensors.numpy.load_file(f"{folder}/model.safetensors")
    np.testing.assert_equal(dict(np.load("minilm.npz")), expected)
    assert json.loads(run("download", MINILM, "--json").stdout)["files"]["1_Pooling/config.json"]


MEASURE = """
import json, sys, pyodide_js, pyweb_tensor as pw

await pw.init("webgpu")
before = pyodide_js._module.HEAPU8.length
tensors = await pw.load_async(sys.argv[1])
growth = pyodide_js._module.HEAPU8.length - before
ends = {name: await tensors[name].reshape(-1)[-3:].tolist_async() for name in sys.argv[2:]}
print(json.dumps([growth, ends]))
"""


@pytest.mark.slow
def test_the_wasm_heap_stays_small_for_a_large_model(cli, tmp_path, write_files):
    shapes = {"embedding": (50257, 1024)} | {f"layer{n}": (1024, 1000) for n in range(60)}
    shapes |= {f"small{n}": 16000 for n in range(1500)}
    random = np.random.default_rng(0)
    arrays = {name: random.random(shape, "f4") for name, shape in shapes.items()}
    safetensors.numpy.save_file(arrays, tmp_path / "w.safetensors")
    app = write_files(tmp_path / "app", {"measure.py": MEASURE})
    names = ["embedding", "layer59", "small1499"]
    with serve({"/": tmp_path}, headers={"Access-Control-Allow-Origin": "*"}) as origin:
        result = cli("run", "measure.py", f"{origin}/w.safetensors", *names, cwd=app)
    assert result.returncode == 0, result.stderr
    growth, ends = json.loads(result.stdout)
    print(f"The heap grew by {growth / 1e6:.0f} MB")
    assert growth < 64e6
    assert ends == {name: arrays[name].reshape(-1)[-3:].tolist() for name in names}
