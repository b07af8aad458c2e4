"""`pyweb-tensor run` does to a folder what `python` does, and nobody else can."""

import contextlib
import hashlib
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from urllib.parse import quote

import pytest

from pyweb_tensor.cli._browser import WEB
from pyweb_tensor.cli._server import serve
from pyweb_tensor.cli._shared_files import SharedFiles, SharedFilesHandler, guest_path, host_path
from tests.cli.test_serve import request

SCRIPT = Path(__file__).with_name("file_operations.py")
SEQUENCES, LENGTH = 25, 40
LONG_AGO = 1_500_000_000


def describe(path):
    """A time is compared only if it was set or kept: the others tell when the test ran."""
    if path.is_symlink():
        return "link", str(path.readlink())
    status = path.stat()
    digest = path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()
    return oct(status.st_mode), digest, status.st_mtime if status.st_mtime <= LONG_AGO else "now"


@pytest.fixture(scope="module")
def outcomes(command, tmp_path_factory, write_files):
    """What the script prints and leaves on disk, under `python` and under `run`."""

    def run_with(*program):
        top = tmp_path_factory.mktemp("files")
        files = {f"work/start{n}/{name}": name for n in range(SEQUENCES) for name in ("a", "dir/b")}
        write_files(top, files | {"elsewhere/old": "old"})
        for name in files:
            os.utime(top / name, (LONG_AGO, LONG_AGO))
        (top / "work/dataset").symlink_to("../elsewhere")
        result = subprocess.run(
            [*program, SCRIPT, str(SEQUENCES), str(LENGTH)],
            cwd=top / "work",
            capture_output=True,
            text=True,
            timeout=600,
            env=os.environ | {"PYTHONUTF8": "1", "TMPDIR": str(tmp_path_factory.mktemp("scratch"))},
        )
        assert result.returncode == 0, result.stderr
        tree = {str(path.relative_to(top)): describe(path) for path in top.rglob("*")}
        return [json.loads(line) for line in result.stdout.splitlines()], tree

    return run_with(sys.executable), run_with(*command, "run")


def test_each_operation_has_the_result_or_error_that_it_has_under_python(outcomes):
    (expected, _), (got, _) = outcomes
    assert len(expected) > SEQUENCES * LENGTH
    assert got == expected


def test_the_folder_ends_up_as_it_does_under_python(outcomes):
    (_, expected), (_, got) = outcomes
    assert got == expected


@pytest.fixture
def call(tmp_path, write_files):
    """Makes a call as the script's worker does, with `shared` as its one folder."""
    write_files(tmp_path, {"shared/file": "", "shared-not/file": ""})
    with contextlib.closing(SharedFiles([tmp_path / "shared"])) as files:
        handler = partial(SharedFilesHandler, files=files, address="/secret")
        with serve({}, handler=handler) as origin:

            def send(*call, address="/secret", page=origin):
                headers = {"X-Call": quote(json.dumps(call, default=str))}
                headers |= {"Origin": page} if page else {}
                status, _, body = request(origin, address, "POST", headers=headers)
                return status, body

            yield send


@pytest.mark.parametrize(
    "caller",
    [{"address": "/guess"}, {"page": "http://127.0.0.1:1"}, {"page": "null"}, {"page": ""}],
)
def test_only_the_scripts_own_page_can_make_calls(call, tmp_path, caller):
    file = tmp_path / "shared/file"
    assert call("unlink", file, **caller)[0] == 403
    assert file.exists()
    assert call("unlink", file)[0] == 200
    assert not file.exists()


def test_calls_stay_within_the_shared_folders(call, tmp_path):
    inside, outside = tmp_path / "shared", tmp_path / "shared-not/file"
    for refused in [
        ("unlink", outside),
        ("open", f"{inside}/../shared-not/file", [], 0),
        ("list", f"{inside}/.."),
        ("rename", inside / "file", outside),
        ("symlink", "../shared-not", inside / "link"),
        ("realpath", outside),
    ]:
        assert call(*refused) == (409, b'"EACCES"'), refused
    with outside.open() as file:
        assert call("read", file.fileno(), 0, 1) == (409, b'"EBADF"')


@pytest.mark.parametrize(
    ("host", "guest"),
    [
        ("C:/Users/me", "/C:/Users/me"),
        ("d:/Users/me", "/D:/Users/me"),
        ("D:/", "/D:"),
        ("//server/share/data", "/UNC:/server/share/data"),
    ],
)
def test_a_windows_path_keeps_its_drive(host, guest):
    assert guest_path(PureWindowsPath(host)) == guest
    assert PureWindowsPath(host_path(guest, windows=True)) == PureWindowsPath(host)


def test_a_script_may_name_files_as_windows_does():
    typed = ["data\\x.csv", "d:\\data\\x.csv", "C:/work/x.csv", "\\\\server\\share\\x.csv"]
    program = f"""
        import {{ fromWindows }} from "{(WEB / "host-files.js").as_uri()}";
        console.log(JSON.stringify(process.argv.slice(1).map(fromWindows)));
    """
    joined = [str(PurePosixPath("/C:/work", name)) for name in typed]
    printed = subprocess.check_output(["node", "--input-type=module", "-e", program, *joined])
    reached = [PureWindowsPath(host_path(path, windows=True)) for path in json.loads(printed)]
    assert reached == [PureWindowsPath("C:/work", name) for name in typed]
