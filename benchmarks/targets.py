"""The speed and memory targets, each judged from one run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks import kernels, rows, transforms
from benchmarks.results import (
    CUDA,
    NUMPY,
    OURS,
    SLOW,
    TITLES,
    Run,
    milliseconds,
)
from benchmarks.work import FLOAT_BYTES

LEAD_OVER_PEERS = 1.5
# The rows that need that lead, by how their names begin. The others have to be level.
LEADING = ("matmul", "matrix", "vector", "conv", "attention", "softmax", "layer", "model", "train")
VMAP_LEAD = 2
# A row that memory bounds needs no lead at this share of the copy bandwidth.
SHARE_OF_COPY = 0.85
SHARE_OF_CUDA = {
    "matmul-4096": 0.65,
    **dict.fromkeys(("add", "chain", "sum", "sum-axis-0", "sum-axis-1", "softmax"), 0.8),
}
MEMORY_OVER_TORCH = 1.5
# Python objects that may come and go in a long run; a leak of one a step is far more.
OBJECT_ALLOWANCE = 200
LEAD_OVER_NUMPY = 20
MEMORY_OVER_DATA = 4
LEAST_SHARES_OF_COPY = {"sum": 0.5, **dict.fromkeys(("saxpy", "sdot", "sgemv-N", "sgemv-T"), 0.7)}
LEVEL = 1.03  # Two runs of one kernel differ by this much.
TINY_OP_TIMES_NUMPY = 10
PYTHON_OVER_WGSL = 1.2
LAUNCH_US = 30
TURN_US = 15
GROWTH_ALLOWANCE = 1.5  # For caches, the garbage collector and the clock.
IMPORT_MS = 150
FIRST_RESULT_MS = 500


@dataclass(frozen=True)
class Verdict:
    """`passed` is None where the run lacks a figure that the target needs."""

    target: str
    passed: bool | None = None
    measured: str = ""


def judge(run: Run) -> list[Verdict]:
    numeric = rows.numeric_rows(run.small)
    dense = (*rows.peer_rows(run.small), *rows.shape_rows(run.small))
    return [
        *(_against_peers(run, task) for task in (*dense, *numeric)),
        *(_against_cuda(run, task, share) for task, share in SHARE_OF_CUDA.items()),
        *(_against_numpy(run, task) for task in numeric),
        *(_against_peers(run, task) for task in rows.TRAINING_STEPS),
        *(_training_memory(run, task) for task in rows.TRAINING_STEPS),
        *_python_kernels(run),
        *_loop(run),
        *(_against_peers(run, task, VMAP_LEAD) for task in transforms.GRADIENTS),
        _flat_memory(run),
        *(_against_peers(run, task) for task in rows.model_rows(run.small)),
        *(_first_result(run, task) for task in rows.model_rows(run.small)),
        *(_bandwidth(run, task, share) for task, share in LEAST_SHARES_OF_COPY.items()),
        _sgemm(run),
        _tiny_op(run),
        _chain_memory(run),
        _working_memory(run),
        _scaling(run),
        *_startup(run),
    ]


def memory_ratios(run: Run) -> dict[str, float]:
    """For each memory row, its peak over the size of its inputs and output."""
    return {
        task: result["figures"]["peak_bytes"] / result["figures"]["needed_bytes"]
        for task in rows.memory_rows(run.small)
        for result in run.valid(OURS, task)
    }


def peak_bytes(run: Run, library: str, task: str) -> float | None:
    peaks = (result["figures"].get("peak_bytes") for result in run.valid(library, task))
    return next(filter(None, peaks), None)


def copy_bandwidth(run: Run) -> float | None:
    """GB/s, counting the bytes read and the bytes written."""
    copy = run.fastest(rows.COPY, rows.COPY)
    if copy is None:
        return None
    size = FLOAT_BYTES * math.prod(rows.all_rows(run.small)[rows.COPY].output)
    return 2 * size / milliseconds(copy) / 1e6


def share_of_copy(run: Run, task: str) -> float | None:
    """The rate at which our inputs and output move, over the copy bandwidth."""
    ours, ceiling = run.fastest(OURS, task), copy_bandwidth(run)
    if ours is None or ceiling is None:
        return None
    return rows.all_rows(run.small)[task].traffic / milliseconds(ours) / 1e6 / ceiling


def share_of_cuda(run: Run, task: str) -> float | None:
    """CUDA's time over ours, both by the GPU's own clock."""
    ours, cuda = run.fastest(OURS, task), run.fastest(CUDA, task)
    if ours and cuda and ours["figures"].get("gpu_ms") and "gpu_ms" in cuda["figures"]:
        return cuda["figures"]["gpu_ms"] / ours["figures"]["gpu_ms"]
    return None


def _against_peers(run: Run, task: str, lead: float | None = None) -> Verdict:
    lead = lead or (LEAD_OVER_PEERS if task.startswith(LEADING) else 1)
    target = f"{task} at least {lead:g}x as fast as the best peer"
    ours, peer = run.fastest(OURS, task), run.best_peer(task)
    peers = rows.peers_of(task)
    if ours is None:
        return Verdict(target)
    if peer is None:
        problems = [result["problem"] for name in peers for result in run.attempts(name, task)]
        if len(problems) == len(peers) and all(text.startswith(SLOW) for text in problems):
            return Verdict(target, True, f"{milliseconds(ours):.3g} ms; every peer {problems[0]}")
        return Verdict(target)
    ratio = milliseconds(peer) / milliseconds(ours)
    measured = f"{ratio:.2f}x {TITLES[peer['library']]}"
    if absent := [TITLES[name] for name in peers if not run.valid(name, task)]:
        measured += f" (no figure from {', '.join(absent)})"
    if ratio < lead and (share := share_of_copy(run, task)) is not None:
        measured += f"; {share:.0%} of the copy bandwidth"
        return Verdict(target, share >= SHARE_OF_COPY, measured)
    return Verdict(target, ratio >= lead, measured)


def _against_cuda(run: Run, task: str, share: float) -> Verdict:
    target = f"{task} at {share:.0%} of CUDA's speed or more, by GPU timestamps"
    ratio = share_of_cuda(run, task)
    return Verdict(target) if ratio is None else Verdict(target, ratio >= share, f"{ratio:.0%}")


def _against_numpy(run: Run, task: str) -> Verdict:
    target = f"{task} at least {LEAD_OVER_NUMPY}x as fast as NumPy in Pyodide"
    ours, numpy = run.fastest(OURS, task), run.fastest(NUMPY, task)
    if ours is None or numpy is None:
        return Verdict(target)
    ratio = milliseconds(numpy) / milliseconds(ours)
    return Verdict(target, ratio >= LEAD_OVER_NUMPY, f"{ratio:.1f}x")


def _python_kernels(run: Run) -> Iterator[Verdict]:
    for name in kernels.KERNELS:
        target = f"{name} in Python within {PYTHON_OVER_WGSL}x of hand-written WGSL"
        python, wgsl = (run.fastest(OURS, f"{language}-{name}") for language in ("python", "wgsl"))
        if python is None or wgsl is None:
            yield Verdict(target)
        else:
            ratio = milliseconds(python) / milliseconds(wgsl)
            yield Verdict(target, ratio <= PYTHON_OVER_WGSL, f"{ratio:.2f}x")
    target = f"a cached launch of a Python kernel under {LAUNCH_US} µs"
    if launch := run.fastest(OURS, kernels.LAUNCH):
        microseconds = milliseconds(launch) * 1000 / kernels.LAUNCHES
        yield Verdict(
            target,
            microseconds < LAUNCH_US,
            f"{microseconds:.1f} µs, with the JavaScript and the submit",
        )
    else:
        yield Verdict(target)


def _loop(run: Run) -> list[Verdict]:
    targets = (
        f"a turn of a small stencil under `fori_loop` within {TURN_US} µs",
        "the same memory for a hundredth of its turns",
        f"its tracing within {GROWTH_ALLOWANCE}x of that of a hundredth of its turns",
    )
    if not (result := run.fastest(OURS, transforms.FORI)):
        return [*map(Verdict, targets)]
    figures = result["figures"]
    turn, peak, trace = (figures[name] for name in ("us_per_turn", "peak_bytes", "trace_ms"))
    short_peak, short_trace = figures["short_peak_bytes"], figures["short_trace_ms"]
    are_met = turn <= TURN_US, peak <= short_peak, trace <= GROWTH_ALLOWANCE * short_trace
    measured = (
        f"{turn:.1f} µs",
        f"{peak:,} bytes against {short_peak:,}",
        f"{trace:.2f} ms against {short_trace:.2f}",
    )
    return [*map(Verdict, targets, are_met, measured)]


def _working_memory(run: Run) -> Verdict:
    target = f"each memory row's peak at most {MEMORY_OVER_DATA}x its inputs and output"
    ratios = memory_ratios(run)
    if len(ratios) < len(rows.memory_rows(run.small)):
        return Verdict(target)
    worst = max(ratios, key=ratios.__getitem__)
    return Verdict(target, ratios[worst] <= MEMORY_OVER_DATA, f"{ratios[worst]:.2f}x ({worst})")


def _training_memory(run: Run, task: str) -> Verdict:
    target = f"{task} at most {MEMORY_OVER_TORCH}x PyTorch's peak memory"
    ours, torch = peak_bytes(run, OURS, task), peak_bytes(run, CUDA, task)
    if ours is None or torch is None:
        return Verdict(target)
    measured = f"{ours / torch:.2f}x ({ours / 2**20:.1f} MiB against {torch / 2**20:.1f})"
    return Verdict(target, ours <= MEMORY_OVER_TORCH * torch, measured)


def _first_result(run: Run, task: str) -> Verdict:
    """Only a library's first variant counts, as the later ones find their shaders compiled."""
    target = f"the first result of {task} no later than ONNX Runtime Web's"
    firsts = [results[0]["figures"] for name in (OURS, "ort") if (results := run.valid(name, task))]
    if len(firsts) < 2:
        return Verdict(target)
    ours, peer = (figures["load_ms"] + figures["first_ms"] for figures in firsts)
    return Verdict(target, ours <= peer, f"{ours:.0f} ms against {peer:.0f}")


def _flat_memory(run: Run) -> Verdict:
    target = f"memory flat over {rows.LONG_STEPS:,} training steps"
    if not (results := run.valid(OURS, rows.LONG_TRAINING)):
        return Verdict(target)
    figures = results[0]["figures"]
    size, objects = (figures[f"late_{x}"] - figures[f"early_{x}"] for x in ("bytes", "objects"))
    measured = f"{size:+,} bytes on the GPU, {objects:+,} Python objects"
    return Verdict(target, size <= 0 and objects <= OBJECT_ALLOWANCE, measured)


def _bandwidth(run: Run, task: str, least: float) -> Verdict:
    target = f"{task} at {least:.0%} of the copy bandwidth or more"
    share = share_of_copy(run, task)
    return Verdict(target) if share is None else Verdict(target, share >= least, f"{share:.0%}")


def _sgemm(run: Run) -> Verdict:
    target = "sgemm level with `@`"
    sgemm, matmul = run.fastest(OURS, "sgemm-2048"), run.fastest(OURS, "matmul-2048")
    if sgemm is None or matmul is None:
        return Verdict(target)
    ratio = milliseconds(sgemm) / milliseconds(matmul)
    return Verdict(target, ratio <= LEVEL, f"{ratio:.2f}x its time")


def _tiny_op(run: Run) -> Verdict:
    target = f"an eager op on 8 elements at most {TINY_OP_TIMES_NUMPY}x NumPy's cost"
    if not (results := run.valid(OURS, rows.TINY_OP)):
        return Verdict(target)
    ours, numpy = (results[0]["figures"][name] for name in ("us_per_op", "numpy_us_per_op"))
    measured = f"{ours / numpy:.1f}x ({ours:.2f} µs against {numpy:.2f} µs)"
    return Verdict(target, ours <= TINY_OP_TIMES_NUMPY * numpy, measured)


def _chain_memory(run: Run) -> Verdict:
    target = "the chain's GPU memory at most its inputs and output"
    if not (results := run.valid(OURS, rows.CHAIN_MEMORY)):
        return Verdict(target)
    peak, needed = (results[0]["figures"][name] for name in ("peak_bytes", "needed_bytes"))
    return Verdict(target, peak <= needed, f"{peak:,} bytes against {needed:,}")


def _scaling(run: Run) -> Verdict:
    most = GROWTH_ALLOWANCE * rows.SCALING_FACTOR
    target = f"{rows.SCALING_FACTOR}x the work in at most {most:g}x the time and memory"
    if not (results := run.valid(OURS, rows.SCALING)):
        return Verdict(target)
    name, worst = max(results[0]["figures"].items(), key=lambda item: item[1])
    return Verdict(target, worst <= most, f"at worst {worst:.1f}x ({name})")


def _startup(run: Run) -> Iterator[Verdict]:
    for figure, what, limit in (
        ("import_ms", "`import pyweb_tensor` after NumPy", IMPORT_MS),
        ("first_result_ms", "import to first matmul result", FIRST_RESULT_MS),
    ):
        target = f"{what} within {limit} ms"
        results = run.valid(rows.STARTUP, rows.STARTUP)
        if not results:
            yield Verdict(target)
        for result in results:
            ms = result["figures"][figure]
            yield Verdict(target, ms <= limit, f"{ms:.0f} ms ({result['variant']})")
