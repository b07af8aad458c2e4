"""The speed and memory targets, each judged from one run."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks import kernels, rows, transforms
from benchmarks.results import (
    AUTO,
    CANVAS,
    COMPILED,
    COPY,
    CUDA,
    NUMPY,
    ORT,
    OUR_CPU,
    OURS,
    PEERS,
    STARTUP,
    TFJS_WASM,
    THREADS,
    TITLES,
    WASM,
    Run,
    milliseconds,
)
from benchmarks.work import FLOAT_BYTES, TINY_OPS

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
WASM_LEADS_OVER_NUMPY = {"wasm-matmul": 20, "wasm-chain": 5}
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
TWO_THREADS_LEAD = 1.6
TOKENS_A_SECOND = {"decode-135M-float16": 1000, "decode-1.2B-float16": 650, "decode-1.2B-q4": 1000}
SHARE_AFTER_LONG_PROMPT = 0.85
MEMORY_OVER_FILE = 1.15
LISTED = 6  # Of the rows that miss a target.
# The most milliseconds for a library on a row.
LIMITS_MS = {
    (OURS, "read-short-kernel"): 0.4,
    (CANVAS, "read-short-kernel"): 3,
    (OURS, "first-torch-resnet"): 1000,
    (OURS, "first-torch-gpt"): 1000,
    (OURS, rows.FIRST_TOKEN): 400,
}


@dataclass(frozen=True)
class Comparison:
    """A figure of `ours` over that of `theirs`, on each row of a group that both run.

    `mean` is the most for the ratios' geometric mean, and `worst` the most for any one.
    """

    group: str
    ours: str
    theirs: str
    mean: float | None = None
    worst: float | None = None
    figure: str = "ms"

    @property
    def title(self) -> str:
        what = "" if self.figure == "ms" else ", peak memory"
        return f"{TITLES[self.ours]} / {TITLES[self.theirs]}{what}"

    def ratio(self, run: Run, task: str) -> float | None:
        ours, theirs = (run.figure(name, task, self.figure) for name in (self.ours, self.theirs))
        return ours / theirs if ours and theirs else None


COMPARISONS = (
    Comparison("programs", OURS, CUDA, mean=1.2, worst=2),
    Comparison("programs", COMPILED, CUDA, mean=0.7),
    Comparison("programs", OURS, CUDA, worst=1.3, figure="peak_bytes"),
    Comparison("programs", COMPILED, CUDA, worst=1.3, figure="peak_bytes"),
    Comparison("programs", WASM, OUR_CPU, worst=1),
    Comparison("simulations", OURS, CUDA, mean=0.6, worst=1.5),
    Comparison("simulations", WASM, NUMPY, worst=1),
    Comparison("calls", OURS, CUDA, mean=1, worst=3),
    Comparison("reads", AUTO, NUMPY, worst=20),
    Comparison("first-results", OURS, ORT, mean=1),
    Comparison("wasm", WASM, TFJS_WASM, worst=1),
)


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
        *(verdict for comparison in COMPARISONS for verdict in _compare(run, comparison)),
        *(_within(run, library, task, ms) for (library, task), ms in LIMITS_MS.items()),
        *(_against_peers(run, task) for task in (*dense, *numeric) if _peers_of(task)),
        *(_against_cuda(run, task, share) for task, share in SHARE_OF_CUDA.items()),
        *(_against_numpy(run, OURS, task, LEAD_OVER_NUMPY) for task in numeric),
        *(_against_numpy(run, WASM, task, lead) for task, lead in WASM_LEADS_OVER_NUMPY.items()),
        _threads(run),
        *(_against_peers(run, task) for task in rows.TRAINING_STEPS),
        *(_training_memory(run, task) for task in rows.TRAINING_STEPS),
        *_python_kernels(run),
        *_loop(run),
        *(_against_peers(run, task, VMAP_LEAD) for task in transforms.GRADIENTS),
        _flat_memory(run),
        *(_against_peers(run, task) for task in rows.model_rows(run.small)),
        *(verdict for task in TOKENS_A_SECOND for verdict in _decoding(run, task)),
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


def copy_bandwidth(run: Run) -> float | None:
    """GB/s, counting the bytes read and the bytes written."""
    copy = run.fastest(COPY, COPY)
    if copy is None:
        return None
    size = FLOAT_BYTES * math.prod(rows.all_rows(run.small)[COPY].output)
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


def _compare(run: Run, comparison: Comparison) -> Iterator[Verdict]:
    """A row that lacks a figure, such as a wrong one, keeps a target from passing."""
    sides = {comparison.ours, comparison.theirs}
    group = rows.GROUPS[comparison.group].rows(run.small)
    tasks = [task for task in group if sides <= {*rows.libraries_of(task)}]
    ratios = {task: ratio for task in tasks if (ratio := comparison.ratio(run, task))}
    lacking = len(tasks) - len(ratios)

    def verdict(target: str, is_met: bool, measured: str) -> Verdict:
        target = f"{comparison.group}, {comparison.title}: {target}"
        if not ratios:
            return Verdict(target)
        if lacking:
            measured += f" (no figure for {lacking} of {len(tasks)} rows)"
        return Verdict(target, None if lacking and is_met else is_met, measured)

    if most := comparison.mean:
        mean = statistics.geometric_mean(ratios.values() or [1])
        yield verdict(f"a geometric mean of at most {most:g}", mean <= most, f"{mean:.2f}")
    if most := comparison.worst:
        ranked = sorted(ratios, key=ratios.__getitem__, reverse=True)
        over = [task for task in ranked if ratios[task] > most]
        worst = "; ".join(f"{task} {ratios[task]:.2f}" for task in over[:LISTED] or ranked[:1])
        yield verdict(f"none over {most:g}", not over, f"{len(over)} over, and at worst {worst}")


def _within(run: Run, library: str, task: str, limit: float) -> Verdict:
    target, ms = f"{task}, {TITLES[library]}: within {limit:g} ms", run.figure(library, task)
    return Verdict(target) if ms is None else Verdict(target, ms <= limit, f"{ms:.4g} ms")


def _peers_of(task: str) -> list[str]:
    return [library for library in rows.libraries_of(task) if library in PEERS]


def _against_peers(run: Run, task: str, lead: float | None = None) -> Verdict:
    lead = lead or (LEAD_OVER_PEERS if task.startswith(LEADING) else 1)
    target = f"{task} at least {lead:g}x as fast as the best peer"
    ours, peer = run.fastest(OURS, task), run.best_peer(task)
    if ours is None or peer is None:
        return Verdict(target)
    ratio = milliseconds(peer) / milliseconds(ours)
    measured = f"{ratio:.2f}x {TITLES[peer['library']]}"
    if absent := [TITLES[name] for name in _peers_of(task) if not run.valid(name, task)]:
        measured += f" (no figure from {', '.join(absent)})"
    if ratio < lead and (share := share_of_copy(run, task)) is not None:
        measured += f"; {share:.0%} of the copy bandwidth"
        return Verdict(target, share >= SHARE_OF_COPY, measured)
    return Verdict(target, ratio >= lead, measured)


def _against_cuda(run: Run, task: str, share: float) -> Verdict:
    target = f"{task} at {share:.0%} of CUDA's speed or more, by GPU timestamps"
    ratio = share_of_cuda(run, task)
    return Verdict(target) if ratio is None else Verdict(target, ratio >= share, f"{ratio:.0%}")


def _against_numpy(run: Run, library: str, task: str, lead: float) -> Verdict:
    target = f"{task} at least {lead}x as fast as NumPy in Pyodide"
    ours, numpy = run.figure(library, task), run.figure(NUMPY, task)
    if ours is None or numpy is None:
        return Verdict(target)
    return Verdict(target, numpy / ours >= lead, f"{numpy / ours:.1f}x")


def _threads(run: Run) -> Verdict:
    target = f"a product on two threads at least {TWO_THREADS_LEAD}x as fast as on one"
    one, two = (run.figure(THREADS, f"wasm-threads-{count}") for count in (1, 2))
    if one is None or two is None:
        return Verdict(target)
    return Verdict(target, one / two >= TWO_THREADS_LEAD, f"{one / two:.2f}x")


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


def _decoding(run: Run, task: str) -> list[Verdict]:
    least = TOKENS_A_SECOND[task]
    targets = (
        f"{task} at {least:,} tokens a second",
        f"{task} at {SHARE_AFTER_LONG_PROMPT:.0%} of its speed after a long prompt",
        f"{task} in {MEMORY_OVER_FILE}x its file, and its cache",
    )
    if not (result := run.fastest(OURS, task)):
        return [*map(Verdict, targets)]
    figures = result["figures"]
    rate, share = 1000 / figures["ms"], figures["ms"] / figures["long_ms"]
    memory = (figures["peak_bytes"] - figures["cache_bytes"]) / figures["file_bytes"]
    are_met = rate >= least, share >= SHARE_AFTER_LONG_PROMPT, memory <= MEMORY_OVER_FILE
    return [*map(Verdict, targets, are_met, (f"{rate:,.0f}", f"{share:.0%}", f"{memory:.2f}x"))]


def _working_memory(run: Run) -> Verdict:
    target = f"each memory row's peak at most {MEMORY_OVER_DATA}x its inputs and output"
    ratios = memory_ratios(run)
    if len(ratios) < len(rows.memory_rows(run.small)):
        return Verdict(target)
    worst = max(ratios, key=ratios.__getitem__)
    return Verdict(target, ratios[worst] <= MEMORY_OVER_DATA, f"{ratios[worst]:.2f}x ({worst})")


def _training_memory(run: Run, task: str) -> Verdict:
    target = f"{task} at most {MEMORY_OVER_TORCH}x PyTorch's peak memory"
    ours, torch = (run.figure(name, task, "peak_bytes") for name in (OURS, CUDA))
    if ours is None or torch is None:
        return Verdict(target)
    measured = f"{ours / torch:.2f}x ({ours / 2**20:.1f} MiB against {torch / 2**20:.1f})"
    return Verdict(target, ours <= MEMORY_OVER_TORCH * torch, measured)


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
    ours, numpy = (run.figure(library, rows.TINY_OP) for library in (OURS, NUMPY))
    if ours is None or numpy is None:
        return Verdict(target)
    ours, numpy = 1000 * ours / TINY_OPS, 1000 * numpy / TINY_OPS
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
        ("ms", "import to first matmul result", FIRST_RESULT_MS),
    ):
        target = f"{what} within {limit} ms"
        results = run.valid(STARTUP, "startup")
        if not results:
            yield Verdict(target)
        for result in results:
            ms = result["figures"][figure]
            yield Verdict(target, ms <= limit, f"{ms:.0f} ms ({result['variant']})")
