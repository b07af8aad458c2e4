"""`pyweb-tensor train`, briefly, on some of the real digits."""

import fcntl
import gzip
import os
import pty
import re
import select
import signal
import struct
import subprocess
import tempfile
import termios

import numpy as np
import pytest

import pyweb_tensor as pw
from pyweb_tensor.cli._guest.lenet import Progress, Run, Settings, lenet
from pyweb_tensor.cli._runtime import digits_file

CHECKPOINT = "lenet.safetensors"
ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def environment(device="cpu"):
    quiet_mesa = {"XDG_RUNTIME_DIR": tempfile.gettempdir()}
    return quiet_mesa | dict(os.environ) | {"PYWEB_TENSOR_DEVICE": device, "TERM": "xterm"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """500 digits, sorted by label."""
    path = tmp_path_factory.mktemp("digits") / "digits.csv"
    path.write_bytes(b"\n".join(gzip.decompress(digits_file().read_bytes()).splitlines()[::10]))
    return path


@pytest.fixture(scope="module")
def options(data):
    return ["--data", str(data), "-e", "4", "-b", "16", "--seed", "1"]


@pytest.fixture(scope="module")
def train(cli):
    def call(folder, *args, device="cpu"):
        return cli("train", *args, cwd=folder, env=environment(device))

    return call


@pytest.fixture(scope="module")
def finished(train, options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    result = train(folder, *options, "--no-tui")
    assert result.returncode == 0, result.stderr
    return folder, result.stdout


def progress(folder):
    return pw.load_checkpoint(folder / CHECKPOINT, lenet())["progress"]


def in_terminal(command, folder, cue, key):
    """Presses `key` once the screen has shown `cue`, and gives all that was shown."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    before = termios.tcgetattr(theirs)
    with subprocess.Popen(
        command,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=folder,
        env=environment(),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        shown = b""
        while process.poll() is None or select.select([ours], [], [], 0)[0]:
            if select.select([ours], [], [], 0.1)[0]:
                shown += os.read(ours, 65536)
            if key and re.search(cue, ESCAPES.sub("", shown.decode(errors="ignore"))):
                os.write(ours, key)
                key = None
    screen = ESCAPES.sub("", shown.decode())
    assert process.returncode == 0, screen
    assert termios.tcgetattr(theirs) == before
    os.close(ours)
    os.close(theirs)
    return screen


def test_it_learns_and_prints_a_line_an_epoch(finished):
    _, printed = finished
    assert "400 digits, 100 held out" in printed
    accuracies = re.findall(r"^Epoch \d/4: .* accuracy ([\d.]+)%$", printed, re.M)
    assert len(accuracies) == 4
    assert float(accuracies[-1]) > 60
    assert "\x1b" not in printed


def test_a_run_stopped_three_ways_ends_as_an_uninterrupted_one(
    command, options, train, finished, tmp_path
):
    in_terminal([*command, "train", *options], tmp_path, r"step [1-9]", b"q")
    assert progress(tmp_path)["step_losses"], "q came at an epoch's end"

    resume = [*command, "train", "--resume"]
    screen = in_terminal(resume, tmp_path, r"(?s)Epoch 2/4.*samples/s", b"\x03")
    for shown in (r"\d:\d\d:\d\d left", r"Loss \d", r"accuracy \d+\.\d%", "[⠁-⣿]", "Stopped at"):
        assert re.search(shown, screen)

    with subprocess.Popen(resume, cwd=tmp_path, env=environment(), stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGTERM)
        assert b"Stopped at" in run.stdout.read()

    assert "Finished after epoch 4" in train(tmp_path, "--resume", CHECKPOINT).stdout
    assert (tmp_path / CHECKPOINT).read_bytes() == (finished[0] / CHECKPOINT).read_bytes()


def test_webgpu_follows_numpy(train, data, tmp_path):
    (tmp_path / "few.csv").write_bytes(b"\n".join(data.read_bytes().splitlines()[::10]))
    runs = []
    for device in ("cpu", "webgpu"):
        result = train(tmp_path, "--data", "few.csv", "-e", "2", "-b", "8", device=device)
        assert f"({device})" in result.stdout
        assert result.stderr == ""
        runs.append(progress(tmp_path))
    for name in ("losses", "test_losses"):
        np.testing.assert_allclose(runs[0][name], runs[1][name], rtol=1e-3)


def test_patience_stops_a_run_that_does_not_improve(train, data, tmp_path):
    result = train(tmp_path, "--data", data, "--lr", "1e-30", "--patience", "2")
    assert "Out of patience after epoch 3" in result.stdout


def test_a_finished_run_can_be_extended(train, finished, tmp_path, assert_refused):
    earlier = finished[0] / CHECKPOINT
    assert_refused(train(tmp_path, "--resume", earlier), "ended after epoch 4", "--epochs")
    result = train(tmp_path, "--resume", earlier, "-e", "5", "--checkpoint", CHECKPOINT)
    assert re.findall(r"Epoch (\d)", result.stdout) == ["5"]
    assert [len(progress(folder)["losses"]) for folder in (finished[0], tmp_path)] == [4, 5]


@pytest.mark.parametrize(
    ("scheduler", "factors"),
    [
        ("cosine", [0.5, 1, 1, 0.933, 0.75, 0.5, 0.25, 0.067]),
        ("step", [0.5, 1, 1, 1, 0.3, 0.3, 0.09, 0.09]),
        ("plateau", [0.5, 1, 1, 1, 1, 0.5, 0.5, 0.25]),
        ("constant", [0.5, 1, 1, 1, 1, 1, 1, 1]),
    ],
)
def test_schedules(scheduler, factors):
    pw.set_default_device("cpu")
    blank = pw.zeros((2, 1, 28, 28)), pw.zeros(2, dtype=pw.int32)
    settings = Settings(epochs=4, batch_size=1, lr=1e-30, scheduler=scheduler)
    run = Run(settings, pw.datasets.Digits(*blank, *blank), Progress())
    rates = []
    while not run.is_over:
        rates.append(run.optimizer.param_groups[0]["lr"] / settings.lr)
        run.advance(1)
    assert rates == pytest.approx(factors, abs=1e-3)


def test_mistakes_get_a_plain_message(train, data, finished, tmp_path, assert_refused):
    earlier = finished[0] / CHECKPOINT
    (tmp_path / "cut").write_bytes(earlier.read_bytes()[:-100])
    (tmp_path / "other.csv").write_bytes(b"\n".join(data.read_bytes().splitlines()[::2]))
    for args, words in [
        (["--data", "absent"], "absent"),
        (["--data", "cut"], "neither IDX images nor CSV"),
        (["-b", "4001"], "more than the 4000 digits"),
        (["--data", data, "--lr", "nan"], "--lr"),
        (["--data", data, "--lr", "1e30"], "lower --lr"),
        (["--checkpoint", "absent/file"], "cannot write"),
        (["--resume"], CHECKPOINT),
        (["--resume", "cut"], "cannot resume"),
        (["--resume", earlier, "-b", "8"], "--batch-size 16"),
        (["--resume", earlier, "--data", "other.csv"], "other digits"),
    ]:
        assert_refused(train(tmp_path, *args), words)
    assert not (tmp_path / CHECKPOINT).exists()
