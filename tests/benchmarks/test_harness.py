"""The benchmark's own guards: its references, its check, and its care of workers that die."""

import sys

import numpy as np
import pytest
import torch

import pyweb_tensor as pw
from benchmarks import data, report, rows, supervisor, targets, training
from benchmarks.results import Run
from benchmarks.runner import checked

WORKS = rows.all_rows(small=True)

WORKER = """
import json, os, sys, time
for task in json.load(open(sys.argv[1]))["tasks"]:
    print("@bench", json.dumps({"start": task}), flush=True)
    if task.startswith("crash"):
        print("out of cheese", flush=True)
        os._exit(3)
    while task == "hang":
        print("still here", flush=True)
        time.sleep(0.5)
    print("@bench", json.dumps({"result": {"task": task, "variant": ""}}), flush=True)
"""


def problems(tasks, source=WORKER, patience=60, limit=None):
    job = {"library": "mock", "kit": "", "tasks": tasks}
    events = supervisor.supervise([sys.executable, "-c", source], job, patience, limit)
    return [(e["result"]["task"], e["result"].get("problem")) for e in events if "result" in e]


@pytest.mark.parametrize(
    "name", [name for name in WORKS if not name.startswith(("train", "model"))]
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


def test_an_int64_result_is_checked_to_its_last_bit():
    assert data.mismatch([2**62 + 1], [2**62], WORKS["int64-sum"])


@pytest.mark.parametrize("samples", [[0, 0], [1, None], [1, np.nan], [1, np.inf], [1]])
def test_a_wrong_result_cannot_be_the_best_peer(samples):
    def result(library, ms, samples):
        raw = {"task": "sum", "variant": "", "samples": samples, "figures": {"ms": ms}}
        raw["figures"]["dispatches"] = 1
        return checked(raw, library, WORKS, {"sum": [1.0, 2.0]})

    run = Run(small=True, portable=False, host="", libraries=["ours", "jax", "tfjs"])
    run.results = [result("ours", 2, [1, 2]), result("jax", 1, samples), result("tfjs", 3, [1, 2])]

    (verdict,) = [v for v in targets.judge(run) if v.target.startswith("sum at least")]
    assert verdict.passed
    assert verdict.measured.startswith("1.50x TF.js (no figure from jax-js")
    assert "| 2 | WRONG | 3 |" in report.as_markdown(run)


def test_a_crash_costs_only_its_own_task():
    assert problems(["a", "crash", "b"]) == [
        ("a", None),
        ("crash", "failed: exit code 3. out of cheese"),
        ("b", None),
    ]


def test_a_hang_costs_only_its_own_task():
    assert problems(["hang", "a"], patience=5) == [
        ("hang", "failed: no result in 5 s"),
        ("a", None),
    ]


def test_a_peer_past_its_time_limit_is_only_slow():
    found = problems(["hang", "crash"], limit=3)
    assert [problem.partition(":")[0] for _, problem in found] == ["slow", "failed"]

    run = Run(small=True, portable=False, host="", libraries=["ours", "jax"])
    solve = {"task": "solve", "variant": ""}
    run.results = [
        {**solve, "library": "ours", "figures": {"ms": 2, "dispatches": 1}},
        {**solve, "library": "jax", "problem": found[0][1]},
    ]
    against_peers, against_numpy = [v for v in targets.judge(run) if v.target.startswith("solve")]
    assert (against_peers.passed, against_numpy.passed, run.problems) == (True, None, [])
    assert "| 2 | SLOW |" in report.as_markdown(run)


def test_a_worker_that_keeps_crashing_is_given_up():
    *crashes, last = problems(["crash-1", "crash-2", "crash-3", "a"])
    assert [task for task, _ in crashes] == ["crash-1", "crash-2", "crash-3"]
    assert last == ("a", "skipped: too many crashes")


def test_a_worker_that_cannot_start_fails_every_task():
    failure = "failed: exit code 1. no GPU"
    assert problems(["a", "b"], "raise SystemExit('no GPU')") == [("a", failure), ("b", failure)]
