"""`pyweb-tensor run`. Starting Pyodide takes seconds, so each run is asked several questions."""

import inspect
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

import pyweb_tensor as pw
from tests.support import torch_script

SAVE = """\
import os
with open("closed.txt", "w") as file:
    file.write("closed")
log = open("flushed.txt", "w")
print("flushed", end="", file=log, flush=True)
"""
ARGUMENTS = ["--help", "-x", "two words", "'\"); $(quotes)", "é"]
SCRIPT = """\
import asyncio, atexit, inspect, json, os, pathlib, shutil, sys, traceback
import helper

compiled = []
sys.addaudithook(lambda event, args: event == "compile" and compiled.append(str(args[1])))
import pyweb_tensor as pw

await asyncio.sleep(0.01)
total = await (pw.tensor([1.0, 2.0]) + pw.tensor([10.0, 20.0])).data()
try:
    pw.ones((2, 3)) @ pw.ones((2, 3))
except ValueError as error:
    compiled_on_import = [name for name in compiled if "site-packages" in name]
    raised_at = traceback.extract_tb(error.__traceback__)[-1]
print(json.dumps({
    "compiled": compiled_on_import,
    "raised_at": [raised_at.filename, raised_at.lineno, raised_at.line],
    "help": [inspect.getdoc(pw.matmul), inspect.getsource(pw.nn.Linear)],
    "platform": sys.platform,
    "name": __name__,
    "args": sys.argv[1:],
    "folder": os.getcwd(),
    "sibling": helper.VALUE,
    "data": pathlib.Path("data/a b#1%?.txt").read_text(),
    "listing": sorted(os.listdir("data")),
    "stdin": [input(), sys.stdin.read()],
    "total": total.tolist(),
    "device": pw.default_device().kind,
}))

with open("appended.txt", "a") as file:
    file.write("new")
with open("patched.txt", "r+") as file:
    file.write("X")
open("emptied.txt", "w").close()
pathlib.Path("draft.txt").write_text("new")
os.replace("draft.txt", "replaced.txt")
for outside in (lambda: open("../outside.txt", "w"), lambda: os.makedirs("/results/run")):
    try:
        outside()
    except PermissionError:
        print("cannot write outside", file=sys.stderr)
for name in ("data/index.html", "data/"):
    try:
        shutil.move(name, f"/tmp/moved{len(name)}")
    except OSError:
        print("cannot move into memory", file=sys.stderr)
helper.log = open("made.log", "w")
helper.log.write("never closed")
os.makedirs("made/here")
never_closed = open("made/here/bytes.bin", "wb")
never_closed.write(bytes(range(256)))

print("long" * 500_000, file=sys.stderr)
sys.stdout.buffer.write(b"\\xff\\x00")
atexit.register(print, "at exit", end="", file=sys.stderr)
sys.exit(7)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory, write_files):
    files = {
        # As a Windows editor saves it: with a byte order mark and CRLF.
        "my scripts/main.py": SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"),
        "my scripts/helper.py": "# coding: latin-1\nVALUE = 'é'".encode("latin-1"),
        "data/a b#1%?.txt": "naïve",
        "data/index.html": "",
        **dict.fromkeys(["appended.txt", "patched.txt", "emptied.txt", "replaced.txt"], "old"),
    }
    folder = write_files(tmp_path_factory.mktemp("project").resolve(), files)
    os.utime(folder / "data/a b#1%?.txt", (1e9, 1e9))
    return folder


@pytest.fixture(scope="module")
def result(cli, project):
    return cli("run", "my scripts/main.py", *ARGUMENTS, cwd=project, input="one\ntwo\nthree")


@pytest.fixture(scope="module")
def seen(result):
    assert result.returncode == 7, result.stderr
    return json.loads(result.stdout.splitlines()[0])


def test_computes_on_webgpu_in_pyodide(seen):
    assert (seen["platform"], seen["device"], seen["total"]) == ("emscripten", "webgpu", [11, 22])


def test_a_first_result_needs_no_module_compiled(seen):
    assert seen["compiled"] == []


def test_tracebacks_and_help_show_the_real_source(seen):
    filename, number, line = seen["raised_at"]
    source = Path(pw.__file__).parents[1] / filename.partition("site-packages/")[2]
    assert line.startswith("raise")
    assert line == source.read_text(encoding="utf-8").splitlines()[number - 1].strip()
    assert seen["help"] == [inspect.getdoc(pw.matmul), inspect.getsource(pw.nn.Linear)]


def test_script_is_main_and_gets_its_arguments(seen):
    assert (seen["name"], seen["args"]) == ("__main__", ARGUMENTS)


def test_script_sees_its_siblings_and_the_working_folder(seen, project):
    assert (seen["folder"], seen["sibling"], seen["data"]) == (str(project), "é", "naïve")
    assert seen["listing"] == ["a b#1%?.txt", "index.html"]


def test_standard_streams_carry_every_byte(seen, result):
    assert seen["stdin"] == ["one", "two\nthree"]
    assert result.stdout.encode(errors="surrogateescape").endswith(b"}\n\xff\x00")
    assert result.stderr.endswith("at exit")
    assert result.stderr.count("long") == 500_000


def test_written_files_reach_the_host(seen, project):
    assert {path.name: path.read_text() for path in project.glob("*.txt")} == {
        "appended.txt": "oldnew",
        "patched.txt": "Xld",
        "emptied.txt": "",
        "replaced.txt": "new",
    }
    assert (project / "made/here/bytes.bin").read_bytes() == bytes(range(256))
    assert (project / "made.log").read_text() == "never closed"


def test_a_write_that_could_not_reach_the_host_fails(result):
    assert result.stderr.count("cannot write outside") == 2


def test_a_move_into_memory_fails_and_keeps_the_files(result, project):
    assert result.stderr.count("cannot move into memory") == 2
    assert len(list((project / "data").iterdir())) == 2


def test_a_file_that_was_only_read_is_left_alone(seen, project):
    assert (project / "data/a b#1%?.txt").stat().st_mtime == 1e9


def test_without_jspi_reads_still_block_and_an_exception_shows_the_script(cli, tmp_path):
    script = tmp_path / "broken.py"
    script.write_text(
        "import pyweb_tensor as pw\n"
        "device = await pw.init('webgpu')\n"
        "print(device.blocking_reads, (pw.arange(3) * 2).tolist())\n"
        "1 / 0\n"
    )
    result = cli("run", "--no-jspi", script)
    assert (result.returncode, result.stdout) == (1, "canvas [0, 2, 4]\n")
    assert f'(most recent call last):\n  File "{script.resolve()}", line 4' in result.stderr
    assert result.stderr.endswith("ZeroDivisionError: division by zero\n")


def assert_saved(folder):
    assert [(folder / f"{name}.txt").read_text() for name in ("closed", "flushed")] == [
        "closed",
        "flushed",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "code", "message"), [("os._exit(3)", 3, ""), ("os.abort()", 1, "Python crashed")]
)
def test_a_sudden_end_does_not_hang(cli, tmp_path, ending, code, message):
    (tmp_path / "end.py").write_text(SAVE + ending)
    result = cli("run", "--timeout", "60", "end.py", cwd=tmp_path)
    assert result.returncode == code
    assert message in result.stderr
    assert_saved(tmp_path)


@pytest.mark.parametrize(
    ("work", "cleaning", "message"),
    [
        ("while True: pass", "pass", ""),
        pytest.param("time.sleep(100)", "pass", "", marks=pytest.mark.slow),
        pytest.param(
            "while True: pass",
            "while True: pass",
            "Stopped 5 s after Ctrl+C.\n",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_output_streams_and_ctrl_c_runs_finally_blocks(command, tmp_path, work, cleaning, message):
    script = f"""import time
try:
    print('spinning')
    {work}
finally:
    print('cleaning')
    {cleaning}
"""
    (tmp_path / "spin.py").write_text(SAVE + script)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    arguments = [*command, "run", "--timeout", "120", "spin.py"]
    with subprocess.Popen(arguments, cwd=tmp_path, start_new_session=True, **pipes) as process:
        assert process.stdout.readline() == "spinning\n"
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, output) == (130, "cleaning\n")
    assert errors.endswith(message)
    assert ("Stopped" in errors, "Traceback" in errors) == (bool(message), False)
    assert_saved(tmp_path)


@pytest.mark.slow
def test_timeout_stops_a_script_that_never_ends(cli, tmp_path):
    (tmp_path / "spin.py").write_text(SAVE + "while True: pass")
    result = cli("run", "--timeout", "2.5", "spin.py", cwd=tmp_path)
    assert result.returncode == 124
    assert "2.5 s" in result.stderr
    assert_saved(tmp_path)


@pytest.mark.parametrize(
    ("args", "env", "words"),
    [
        (["absent.py"], {}, ["absent.py", "does not exist"]),
        (["."], {}, ["is a directory"]),
        (["--with", "absent.whl", "ok.py"], {}, ["absent.whl", "not a wheel"]),
        (["--with", "not a requirement", "ok.py"], {}, ["not a requirement", "pure-Python"]),
        (["ok.py"], {"PYWEB_TENSOR_BROWSER": "no-browser"}, ["no-browser", "playwright install"]),
        (["ok.py"], {"PYWEB_TENSOR_ADAPTER": "fast"}, ["'fast'", "software"]),
    ],
)
def test_bad_input_gets_a_plain_message(cli, assert_refused, tmp_path, args, env, words):
    (tmp_path / "ok.py").write_text("")
    assert_refused(cli("run", *args, cwd=tmp_path, env=os.environ | env), *words)


def test_torch_needs_no_call_and_costs_nothing_until_it_is_imported(cli, tmp_path):
    script = tmp_path / "lesson.py"
    script.write_text(
        "import importlib.metadata, importlib.util, sys, pyweb_tensor\n"
        "assert importlib.util.find_spec('torch') and importlib.metadata.version('torch')\n"
        f"assert not [name for name in sys.modules if 'torch' in name]\n{torch_script.SCRIPT}"
    )
    result = cli("run", script)
    assert (result.returncode, result.stdout.strip()) == (0, torch_script.PRINTED), result.stderr
