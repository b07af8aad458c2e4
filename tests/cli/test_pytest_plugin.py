import subprocess
import sys
from xml.etree import ElementTree

PROJECT = {
    "pytest.ini": "[pytest]\naddopts = --browser-with sortedcontainers\n",
    "conftest.py": """\
import js  # This import would fail outside the browser.

def pytest_addoption(parser):
    parser.addoption("--scale", type=int)
""",
    "test_user.py": """\
import pytest
import sortedcontainers
import pyweb_tensor as pw

def test_blocking(request):
    assert (pw.tensor([1, 2]) * request.config.getoption("scale")).tolist() == [3, 6]
    assert pw.default_device().kind == "webgpu"

@pytest.mark.parametrize("expected", [3, 4])
async def test_awaiting(expected):
    assert await pw.tensor([1, 2]).sum().data() == expected

def test_deselected():
    pass
""",
}


def run_pytest(folder, *args):
    command = [sys.executable, "-m", "pytest", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def test_a_users_tests_run_in_the_browser(tmp_path, write_files):
    write_files(tmp_path, PROJECT)
    options = ["--scale", "3", "-k", "not deselected", "--junitxml", "report.xml"]
    result = run_pytest(tmp_path, "--in-browser", "--browser-adapter=software", *options)
    assert result.returncode == 1, result.stderr
    assert "platform emscripten" in result.stdout
    assert "1 failed, 2 passed, 1 deselected" in result.stdout
    report = ElementTree.parse(tmp_path / "report.xml")
    assert [case.get("name") for case in report.findall(".//testcase[failure]")] == [
        "test_awaiting[4]"
    ]


def test_without_the_option_the_plugin_stays_out_of_the_way(tmp_path, write_files):
    test = "import sys\ndef test(): assert not {'playwright', 'click'} & set(sys.modules)"
    result = run_pytest(write_files(tmp_path, {"test_user.py": test}))
    assert "pyweb-tensor" in result.stdout.replace("_", "-")
    assert "1 passed" in result.stdout


def test_a_problem_with_the_harness_is_a_usage_error(tmp_path, assert_refused):
    result = run_pytest(tmp_path, "--in-browser", "--browser-with", "absent.whl")
    assert_refused(result, "absent.whl", "not a wheel")
