"""Kernels work wherever they are written, and Python that cannot compile is pointed out."""

import ast
import linecache
import math
import runpy
import sys
import textwrap

import numpy as np
import pytest

import pyweb_tensor as pw

PROGRAM = """
    import math
    import pyweb_tensor as pw

    def twice(x):
        return 2 * math.floor(x)

    @pw.kernel
    def fill(out):
        out[pw.global_id(0)] = twice(pw.global_id(0) + 0.5)

    out = pw.zeros(3)
    fill(out, grid=3)
    less, more = pw.vectorize(lambda x: x - 1), pw.vectorize(lambda x: x + 1)
    result = (less(out) * more(out)).tolist()
"""


def test_source_in_a_string():
    space = {}
    if sys.platform == "emscripten":
        from pyodide.code import eval_code

        eval_code(PROGRAM + "\n", space)
    else:
        exec(textwrap.dedent(PROGRAM), space)
    assert space["result"] == [-1, 3, 15]


def test_source_in_a_notebook_cell(monkeypatch):
    lines = textwrap.dedent(PROGRAM).replace("2 *", "3 *").splitlines(True)
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, lines, "<cell>"))
    exec(compile("".join(lines), "<cell>", "exec"), space := {})
    assert space["result"] == [-1, 8, 35]


def test_a_file_that_has_changed_is_not_trusted(tmp_path):
    path = tmp_path / "changing.py"
    path.write_text("def f(x):\n    return x + 1\n")
    f = runpy.run_path(str(path))["f"]
    path.write_text("def f(x):\n    return x - 1\n")
    assert pw.vectorize(f)([1]).tolist() == [2]


def test_a_redefinition_is_never_taken_for_an_earlier_text():
    template = "def f(x):\n s = 0\n for i in range(5):\n  if i == x: {}\n  s += i\n return {}s"
    for statement, sign in [("break", "-"), ("continue", "-"), ("continue", "~")]:
        exec(source := template.format(statement, sign), space := {})
        assert pw.vectorize(space["f"])(2).item() == space["f"](2), source


def test_a_corrected_function_is_not_blamed_for_the_old_one():
    old = "def f(x): return [x for _ in ()]\ndef g(x): return x"
    exec(old, space := {})
    pw.vectorize(space["g"])
    exec(new := "def f(x): return x + 1", space)
    assert pw.vectorize(space["f"])(1).item() == 2, new


def test_a_cell_that_runs_a_statement_at_a_time():
    cell = "import math\ndef f(x):\n return (math\n  .floor(x))"
    space = {}
    for statement in ast.parse(cell).body:
        exec(compile(ast.Module([statement], []), "<statements>", "exec"), space)
    assert pw.vectorize(space["f"])(2.5).item() == 2


def test_lambdas_on_one_line_are_told_apart():
    one, two, three = (lambda x: 1), (lambda x: 2), (lambda x: 3)
    assert [pw.vectorize(f)(0).item() for f in (one, two, three)] == [1, 2, 3]


def recursive(n):
    return 1 if n < 2 else n * recursive(n - 1)


@pytest.mark.parametrize(
    ("body", "blamed", "advice"),
    [
        ("out[i] = sum([k for k in range(i)])", "[k for k in range(i)]", "constant length"),
        ("out[i] = sum([1 for k in (1, 2) if k < i])", "[1 for k in (1, 2) if k < i]", "constants"),
        ("out[i] = sum((k for k in (1, 2)), 0)", "(k for k in (1, 2))", "square brackets"),
        ("print('é', i)", "print('é', i)", "write to a tensor"),
        ("out[i] = missing + 1", "missing", "not defined"),
        ("out[i] = recursive(i)", "recursive(n - 1)", "use a loop"),
        ("out[i / 2] = 1", "out[i / 2] = 1", "use // or int"),
        ("out[i] = out[i, 0]", "out[i, 0]", "use fewer"),
        ("out[i] = out[1:][0]", "out[1:]", "pass it the slice"),
        ("out[i] = out.sum()", "out.sum", "its elements"),
        ("out[i] = TENSOR[i]", "TENSOR", "as an argument"),
        ("out[i] = math.gamma(i)", "math.gamma(i)", "pass in the result"),
        ("out[i] = (TURN * (1, 2))[0, 1]", "TURN * (1, 2)", "use @"),
        ("out[i] = TURN[[0, 1]]", "TURN[[0, 1]]", "loop over them"),
        ("out[i] = min(i, 1, key=abs)", "min(i, 1, key=abs)", "usual arguments"),
        ("y = y + 1", "y", "give it a value"),
        ("return i", "return i", "write to a tensor"),
        ("y = (1, 2) if i else 1", "(1, 2) if i else 1", "same kind"),
        ("pw.shared_array(i)", "pw.shared_array(i)", "constants"),
        ("pw.shared_array(5000)", "pw.shared_array(5000)", "limit of 16384"),
        ("if i > 2: return\n pw.barrier()", "pw.barrier()", "every thread"),
        ("for k in range(i): pw.barrier()", "pw.barrier()", "every thread"),
        ("while True:\n  pw.barrier()\n  if out[0]: break\n out[i] = 1", "pw.barrier()", "every"),
        ("out[i] = 7 ** 10**9", "7 ** 10**9", "use a float"),
    ],
)
def test_unsupported_python_is_pointed_out(body, blamed, advice):
    source = f"def f(out):\n i = pw.global_id(0)\n {body}\n"
    space = {"pw": pw, "math": math, "recursive": recursive, "TENSOR": pw.zeros(4)}
    space["TURN"] = np.eye(2)
    exec(source, space)
    with pytest.raises(pw.KernelError, match=advice) as caught:
        pw.kernel(space["f"])(pw.zeros(4), grid=4)
    *_, line, carets = str(caught.value).splitlines()
    assert line[carets.index("^") : len(carets)] == blamed
    assert caught.value.source_line[caught.value.column - 1 :].startswith(blamed)


@pytest.mark.parametrize(
    "source",
    [
        "def f(x):\n" + " x += 1\n" * 1000 + " return x",
        "def f(x):\n return x" + " + x" * 120,
        "def f(x):\n if x == 0: x = 1\n" + " elif x == 1: x = 2\n" * 45 + " return x",
        pytest.param(
            "def g0(x): return x + 1\n"
            + "".join(f"def g{n + 1}(x): return g{n}(g{n}(x))\n" for n in range(20))
            + "def f(x): return g20(x)",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["lines", "expression", "blocks", "operations"],
)
def test_limits_are_named(source):
    exec(source, space := {})
    with pytest.raises(pw.KernelError, match="the limit of"):
        pw.vectorize(space["f"])(1)


def test_nesting_up_to_the_limit_compiles():
    branches = "".join(f" elif x == {n}: x = {2 * n}\n" for n in range(1, 38))
    source = f"def f(x):\n if x == 0: x = -1\n{branches} return x"
    exec(source, space := {})
    assert pw.vectorize(space["f"])([0, 37, 38]).tolist() == [-1, 74, 38]


def test_thread_functions_need_a_kernel():
    with pytest.raises(pw.KernelError, match=r"pw\.kernel"):
        pw.global_id(0)
    with pytest.raises(pw.KernelError, match=r"pw\.kernel"):
        pw.vectorize(lambda x: x + pw.global_id(0))(1)


def test_a_0d_tensor_that_stands_for_a_number_is_not_changed_by_accident():
    @pw.kernel
    def count_on(out, start):
        start += pw.global_id(0)
        out[pw.global_id(0)] = start

    with pytest.raises(pw.KernelError, match="0-d tensor"):
        count_on(pw.zeros(2), pw.ones(3).sum(), grid=2)
