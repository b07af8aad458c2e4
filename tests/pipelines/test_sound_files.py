"""Compressed sound, by Chromium's decoders and by ffmpeg.

ffmpeg wrote each file in sounds/ from `aevalsrc=sin(2*PI*t*(300+600*t))/2:d=0.5`.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor.pipelines._audio import samples

FILES = sorted(Path(__file__).with_name("sounds").iterdir())
SCRIPT = """
import json
from pathlib import Path

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import run_async
from pyweb_tensor.pipelines._audio import samples

await pw.init("cpu")
found = {}
for file in Path("sounds").iterdir():
    try:
        found[file.name] = (await run_async(samples(file, 16000))).round(3).tolist()
    except pw.FormatError as error:
        found[file.name] = str(error)
print(json.dumps(found))
"""


def assert_is_the_chirp(values):
    """An encoder may put some silence around it."""
    time = np.arange(8000) / 16000
    chirp = np.sin(2 * np.pi * time * (300 + 600 * time)) / 2
    assert 7900 < len(values) < 10000
    likeness = np.correlate(values, chirp, "full").max()
    assert likeness / np.linalg.norm(values) / np.linalg.norm(chirp) > 0.9
    assert 0.6 < likeness / (chirp @ chirp) < 1.1


def test_a_worker_decodes_each_container(tmp_path):
    shutil.copytree(FILES[0].parent, tmp_path / "sounds")
    cut = ["opus.ogg", "vorbis.webm", "whole.m4a", "lossless.flac"]
    for name in cut:
        data = (tmp_path / "sounds" / name).read_bytes()
        (tmp_path / "sounds" / f"cut-{name}").write_bytes(data[:-300])
    (tmp_path / "app.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "pyweb_tensor.cli", "run", "app.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    for file in FILES:
        assert isinstance(found[file.name], list), found[file.name]
        assert_is_the_chirp(found[file.name])
    for name in cut:
        assert f"cut-{name} as sound" in found[f"cut-{name}"]


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.parametrize("name", ["mono.mp3", "whole.m4a"])
def test_the_desktop_decodes_with_ffmpeg(name):
    assert_is_the_chirp(run_blocking(samples(FILES[0].with_name(name), 16000)))


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.parametrize("name", ["lossless.flac", "vorbis.webm"])
def test_the_desktop_refuses_a_file_that_is_cut_off(name):
    data = FILES[0].with_name(name).read_bytes()
    assert_is_the_chirp(run_blocking(samples(data, 16000)))
    with pytest.raises(pw.FormatError, match="as sound: ffmpeg says"):
        run_blocking(samples(data[:-300], 16000))


def test_a_compressed_wav_that_is_cut_off_is_refused():
    data = bytearray(FILES[0].with_name("24-bit.wav").read_bytes()[:-300])
    data[data.index(b"fmt ") + 8 : data.index(b"fmt ") + 10] = b"\x07\x00"  # The tag of mu-law.
    with pytest.raises(pw.FormatError, match="it is cut off, with"):
        run_blocking(samples(data, 16000))


def test_without_ffmpeg_the_desktop_reads_only_wav(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert_is_the_chirp(run_blocking(samples(FILES[0].with_name("24-bit.wav"), 16000)))
    with pytest.raises(pw.FormatError, match="need ffmpeg"):
        run_blocking(samples(FILES[0].with_name("mono.mp3"), 16000))
