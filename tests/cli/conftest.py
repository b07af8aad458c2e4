import subprocess
import sys

import pytest


@pytest.fixture(scope="module", autouse=True)
def webgpu_by_name():
    """Left to choose, a browser would pass over a software adapter."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYWEB_TENSOR_DEVICE", "webgpu")
        yield


@pytest.fixture(scope="session")
def command():
    return [sys.executable, "-m", "pyweb_tensor.cli"]


@pytest.fixture(scope="session")
def cli(command):
    """Runs `pyweb-tensor ARGS` to its end, as a user would."""

    def call(*args, input="", **options):
        return subprocess.run(
            [*command, *map(str, args)],
            input=input,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=300,
            **options,
        )

    return call


@pytest.fixture(scope="session")
def write_files():
    """Writes {name: text or bytes} under a folder."""

    def write(folder, files):
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    return write


@pytest.fixture(scope="session")
def assert_refused():
    """Checks for a failure that has a plain message with all of `words` in it."""

    def check(result, *words):
        assert result.returncode != 0
        assert "Traceback" not in result.stderr
        for word in words:
            assert word in result.stderr

    return check
