"""The suite's hosts are what they claim to be. (Chromium's harness is tested in tests/cli.)"""

import numpy as np
from node_host import run_pytest

PROBE = """\
import sys
import numpy as np
import pyweb_tensor as pw

def test_host():
    assert sys.platform == "emscripten"
    assert np.__version__ == "2.6.0"
    assert "site-packages" in pw.__file__
    pw.set_default_device("webgpu")
    assert (pw.arange(3) + 1).tolist() == [1, 2, 3]
    assert pw.default_device().kind == "webgpu"

def test_that_fails():
    assert pw.arange(3).size == 4

def test_deselected():
    pass
"""


def test_the_desktop_covers_the_numpy_that_pyodide_ships():
    assert np.__version__.startswith("2.4.")


def test_node_runs_the_wheel_on_dawn_and_reports_failures(tmp_path):
    (tmp_path / "test_probe.py").write_text(PROBE)
    result = run_pytest(
        ["-k", "not deselected"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert "1 failed, 1 passed, 1 deselected" in result.stdout, result.stdout + result.stderr
    assert "FAILED test_probe.py::test_that_fails" in result.stdout
    assert result.returncode == 1
