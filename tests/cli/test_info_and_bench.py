import json
import os
import re

import pytest


def test_the_software_adapter_is_used_when_it_is_asked_for(cli):
    unchosen = os.environ | {"PYWEB_TENSOR_DEVICE": ""}
    result = cli("info", "--json", "--adapter", "software", env=unchosen)
    assert (result.returncode, result.stderr) == (0, "")
    facts = json.loads(result.stdout)
    assert (facts["kind"], facts["is_software"], facts["blocking_reads"]) == (
        "webgpu",
        True,
        "jspi",
    )
    assert "Pyodide 314" in facts["host"]
    assert facts["limits"]["maxBufferSize"] >= 2**28


def test_info_describes_the_device(cli):
    result = cli("info", "--desktop")
    assert result.returncode == 0, result.stderr
    assert "NumPy 2" in result.stdout
    assert re.search(r"^Device +webgpu$", result.stdout, re.MULTILINE)
    assert re.search(r"^Blocking reads +native ", result.stdout, re.MULTILINE)
    assert re.search(r"^  max.?buffer.?size +[\d,]{11,}$", result.stdout, re.M | re.IGNORECASE)


@pytest.mark.parametrize("flags", [pytest.param([], marks=pytest.mark.slow), ["--desktop"]])
def test_bench_prints_a_row_for_each_case(cli, flags):
    result = cli("bench", "--size", "48", *flags)
    assert result.returncode == 0, result.stderr
    assert "(webgpu), float32 matrices of 48 x 48" in result.stdout
    rows = re.findall(r"^(.+?) +[\d.]+ +[\d.]+ G\w+/s +[\d.]+ +[\d.]+x$", result.stdout, re.M)
    assert rows == ["matmul", "tanh(a * b + a)", "softmax", "sum"]
