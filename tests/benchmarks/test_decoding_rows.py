import json
import sys
from types import ModuleType

import gguf
import numpy as np
import pytest

from benchmarks import decoding, decoding_files
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor.pipelines._generation import Decoder, Generation


@pytest.mark.parametrize("dtype", ["float16", "q4"])
def test_our_text_passes_the_check_and_another_does_not(monkeypatch, dtype):
    monkeypatch.setitem(sys.modules, "js", ModuleType("js"))
    from benchmarks.workers.our_decoding import build_model

    work = decoding.decoding("135M", dtype, small=True)
    generation = Generation(Decoder(build_model(work)[0]), decoding.prompt(16), 6)
    while not generation.is_done:
        run_blocking(generation.advance())
    *tokens, last = generation.tokens
    assert work.agree([[*tokens, last]], None)
    assert not work.agree([[*tokens, (last + 1) % decoding.TILE]], None)
    assert not work.agree([[]], None)


@pytest.mark.parametrize("dtype", ["float16", "q4"])
def test_the_gguf_file_has_the_same_weights(tmp_path, dtype):
    work = decoding.decoding("135M", dtype, small=True)
    decoding_files.write_gguf(work, tmp_path)
    listing, pieces = ((tmp_path / name).read_bytes() for name in work.files())
    [runs] = json.loads(listing)["files"]
    file = tmp_path / "model.gguf"
    file.write_bytes(b"".join(pieces[at : at + size] * count for at, size, count in runs))
    last = gguf.GGUFReader(file).tensors[-1]
    expected = np.tile(decoding.tiles(work.sizes)["ffn_down"].values, (2, 1))
    np.testing.assert_array_equal(gguf.dequantize(last.data, last.tensor_type), expected)
