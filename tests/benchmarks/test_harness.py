"""The benchmark's own guards: its references, its check, and its care of workers that die."""

import json
import subprocess
import sys
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from playwright.sync_api import sync_playwright

import pyweb_tensor as pw
from benchmarks import data, plan, report, rows, targets, training, unchanged
from benchmarks.calls import timing
from benchmarks.results import Run
from benchmarks.runner import checked
from benchmarks.supervisor import Worker
from pyweb_tensor import numpy as our_numpy
from pyweb_tensor.cli._browser import find_chromium

ROOT = Path(__file__).parents[2]
RUNTIME = ROOT / "build/runtime"
WORKS = rows.all_rows(small=True)

WORKER = """
import http.client, json, os, sys, time
answer, prepared = {"about": "mock"}, set()
while True:
    runner = http.client.HTTPConnection(sys.argv[1].split("/")[2])
    runner.request("POST", "/next", json.dumps(answer))
    ((action, task),) = json.load(runner.getresponse()).items()
    if task.startswith(f"crash-{action}"):
        print("out of cheese", flush=True)
        os._exit(3)
    while task == "hang":
        print("still here", flush=True)
        time.sleep(0.5)
    if action == "prepare":
        prepared.add(task)
        answer = {}
    else:
        prepared.remove(task)
        answer = {"results": [{"task": task, "variant": ""}]}
"""


@pytest.fixture
def problems(tmp_path):
    def run(tasks, source=WORKER, patience=60):
        def command(url, _folder):
            return [sys.executable, "-c", source, url]

        worker = Worker({"rows": dict.fromkeys(tasks)}, command, {}, patience, tmp_path / "log")
        try:
            worker.prepare()
            return {result["task"]: result.get("problem") for result in worker.measure()}
        finally:
            worker.close()

    return run


def timed(library, task, ms):
    return {"task": task, "variant": "", "library": library, "figures": {"ms": ms}}


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, work in WORKS.items()
        if not name.startswith(("train", "model", "first", "decode")) and not work.reference
    ],
)
def test_each_row_computes_what_its_reference_says(name, tmp_path):
    work, path = WORKS[name], tmp_path / "inputs"
    data.write_inputs(path, [work])
    device = "webgpu" if name.startswith("wgsl") else "cpu"
    inputs = [pw.tensor(array, device=device) for array in data.read_inputs(path, work)]
    samples = data.samples_of(work.run(pw, *inputs), work)
    spoiled = np.multiply(
        samples, 1.5 if work.is_random else 1 + max(10 * work.tolerance, 0.01)
    ).tolist()
    reference = data.reference_samples(path, work)

    assert data.mismatch(samples, reference, work) is None
    assert data.mismatch(spoiled, reference, work)


@pytest.mark.parametrize("name", rows.TRAINING_STEPS)
def test_the_first_losses_show_a_step_that_trains_differently(name, tmp_path):
    work, path = WORKS[name], tmp_path / "inputs"
    data.write_inputs(path, [work])
    reference = data.reference_samples(path, work)

    def losses(**options):
        step, examples = training.make_step(torch, work, data.read_inputs(path, work), **options)
        return [step(*examples).item() for _ in reference]

    assert data.mismatch(losses(), reference, work) is None
    assert data.mismatch(losses(weight_decay=1.0), reference, work)


@pytest.mark.parametrize("name", unchanged.simulation_rows(small=True))
def test_the_first_state_shows_a_simulation_that_stands_still(name):
    work = WORKS[name]
    reference, step = work.reference(), work.run(np)
    start = np.array(step())

    if not np.array_equal(start, step()):  # Some have their answer after one step.
        assert data.mismatch(unchanged.first_state(work, lambda: start), reference, work)
    assert data.mismatch(unchanged.first_state(work, lambda: 1.01 * step()), reference, work)
    assert not data.mismatch(unchanged.first_state(work, work.run(our_numpy)), reference, work)


def test_a_single_call_is_checked_against_the_host():
    work, other = WORKS["call-small pw.add(x, y)"], WORKS["call-small np.arctan2(x, y)"]
    _, samples = work.run(timing.ours)

    assert data.mismatch(samples, work.reference(), work) is None
    assert data.mismatch(samples, other.reference(), work)


def test_an_int64_result_is_checked_to_its_last_bit():
    assert data.mismatch([2**62 + 1], [2**62], WORKS["int64-sum"])


@pytest.mark.parametrize("samples", [[0, 0], [1, None], [1, np.nan], [1, np.inf], [1]])
def test_a_wrong_result_cannot_be_the_best_peer(samples):
    def result(library, ms, samples):
        raw = {**timed(library, "sum", ms), "samples": samples}
        return {**checked(raw, WORKS["sum"], reference), "library": library}

    reference = Future()
    reference.set_result([1.0, 2.0])
    run = Run(small=True, portable=False, host="")
    run.results = [result("ours", 2, [1, 2]), result("jax", 1, samples), result("tfjs", 3, [1, 2])]

    (verdict,) = [v for v in targets.judge(run) if v.target.startswith("sum at least")]
    assert verdict.passed
    assert verdict.measured.startswith("1.50x TF.js (no figure from jax-js")
    assert "| 2 | WRONG | 3 |" in report.as_markdown(run)


def test_a_mean_is_geometric_and_cannot_pass_without_every_row():
    first, second, *rest = unchanged.simulation_rows(small=True)
    ours = {first: 2, second: 1 / 8, **dict.fromkeys(rest, 1 / 2)}
    run = Run(small=True, portable=False, host="")
    run.results = [timed("cuda", task, 1) for task in ours]
    run.results += [timed("ours", task, ms) for task, ms in ours.items()]

    def verdicts():
        found = [v for v in targets.judge(run) if v.target.startswith("simulations, pyweb_tensor")]
        return [(verdict.passed, verdict.measured.partition(" (")[0]) for verdict in found]

    worst = (False, f"1 over, and at worst {first} 2.00")
    assert verdicts() == [(True, "0.50"), worst]
    run.results.pop()
    assert verdicts() == [(None, "0.50"), worst]


def test_each_library_gets_each_of_its_rows_once_and_a_cold_row_has_its_own_worker():
    libraries = ["ours", "jax", "tfjs", "ort", "wllama", "numpy", "cuda"]
    settings = SimpleNamespace(
        libraries=libraries,
        tasks=list(WORKS),
        wheels=["w"],
        small=True,
        portable=False,
        jobs=7,
        batch_ms=1,
    )
    rounds = plan.rounds(settings, Path("inputs"))
    jobs = [job for jobs in rounds for job in jobs]

    assert max(map(len, rounds)) <= 7
    assert sorted((task, job["library"]) for job in jobs for task in job["rows"]) == sorted(
        (task, library) for task in WORKS for library in rows.libraries_of(task)
    )
    for job in jobs:
        assert {rows.group_of(task).is_cold for task in job["rows"]} == {job["cold"]}
        assert len(job["rows"]) == 1 or not job["cold"]


@pytest.mark.parametrize("crash", ["crash-prepare", "crash-measure"])
def test_a_crash_costs_only_its_own_task(problems, crash):
    failure = "failed: exit code 3. out of cheese"
    assert problems(["a", crash, "b"]) == {"a": None, crash: failure, "b": None}


def test_a_hang_costs_only_its_own_task(problems):
    assert problems(["hang", "a"], patience=5) == {"hang": "failed: no answer in 5 s", "a": None}


def test_a_worker_that_keeps_crashing_is_given_up(problems):
    crashes = [f"crash-measure-{number}" for number in range(3)]
    assert problems([*crashes, "a"]) == {
        **dict.fromkeys(crashes, "failed: exit code 3. out of cheese"),
        "a": "skipped: too many crashes",
    }


def test_a_worker_that_cannot_start_fails_every_task(problems):
    failure = "failed: exit code 1. no GPU"
    assert problems(["a", "b"], "raise SystemExit('no GPU')") == {"a": failure, "b": failure}


def test_a_small_run_in_chromium(tmp_path):
    """With the tests' own Pyodide for a kit, which lacks the peers."""
    kit = tmp_path / "kit"
    kit.mkdir()
    (kit / "pyodide").symlink_to(RUNTIME / "pyodide")
    (kit / "numpy.whl").symlink_to(*RUNTIME.glob("pyodide/numpy-*.whl"))
    with sync_playwright() as playwright:
        options = ["--chromium", find_chromium(playwright), "--kit", kit, "--out", tmp_path]
    options += ["--software", "--small", "--batch", "1", "--timeout", "300", "--libraries", "ours"]
    options += ["--wheel", *RUNTIME.glob("*.whl")]
    options += ["--rows", "copy", "add", "read-short-kernel", "call-small pw.add(x, y)"]
    subprocess.run([sys.executable, "-m", "benchmarks", *options], cwd=ROOT, check=True)

    results = json.loads((tmp_path / "results.json").read_text())["results"]
    assert {(r["library"], r["task"]): r["figures"]["dispatches"] for r in results} == {
        ("copy", "copy"): 1,
        ("ours", "add"): 1,
        ("ours", "read-short-kernel"): 1,
        ("ours-canvas", "read-short-kernel"): 1,
        ("ours", "call-small pw.add(x, y)"): 1,
    }
