"""A run as Markdown and as JSON."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from itertools import product

from benchmarks import rows, targets
from benchmarks.decoding import Decoding
from benchmarks.inference import Inference
from benchmarks.protocol import Result
from benchmarks.results import CUDA, NUMPY, OURS, TITLES, Run, milliseconds
from benchmarks.training import Training
from benchmarks.work import Work

STATUS = {True: "PASS", False: "MISS", None: "NOT MEASURED"}
OWN_TABLES = ("memory", "dtypes", "decoding")


def as_json(run: Run) -> str:
    verdicts = [asdict(verdict) for verdict in targets.judge(run)]
    summary = {**asdict(run), "copy_gb_per_s": targets.copy_bandwidth(run), "targets": verdicts}
    return json.dumps(summary, indent=1) + "\n"


def as_markdown(run: Run) -> str:
    sections = {
        "Set-up": _setup(run),
        **{
            f"{group.title} (ms)": _row_table(run, name)
            for name, group in rows.GROUPS.items()
            if name not in OWN_TABLES
        },
        "Decoding": _decoding_table(run),
        "Working memory": _memory_table(run),
        "The cost of 64 bits": _dtype_table(run),
        "Variants (ms)": _variants(run),
        "Targets": [_verdict(verdict) for verdict in targets.judge(run)],
        "Problems": [f"- {describe(result)}" for result in run.problems],
    }
    return "\n".join(
        "\n".join([f"### {title}", "", *lines, ""]) for title, lines in sections.items() if lines
    )


def describe(result: Result) -> str:
    """One line on one result."""
    name = f"{TITLES[result['library']]} {result['task']}"
    if result["variant"]:
        name += f" ({result['variant']})"
    if "problem" in result:
        return f"{name}: {' '.join(result['problem'].split())[:300]}"
    return f"{name}: " + ", ".join(f"{k} {_number(v)}" for k, v in result["figures"].items())


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 or value == int(value) else f"{value:#.3g}".rstrip(".")


def _setup(run: Run) -> list[str]:
    lines = [f"- {TITLES[library]}: {about}" for library, about in run.about.items()]
    lines.append(f"- Host: {run.host}")
    if (bandwidth := targets.copy_bandwidth(run)) is not None:
        lines.append(f"- Copy bandwidth, read plus written: {_number(bandwidth)} GB/s")
    if "all" in run.seconds:
        lines.append(f"- The run took {run.seconds['all']:.0f} s.")
    if run.portable:
        lines.append("- pyweb_tensor ran at WebGPU's default limits, with no optional features.")
    if run.small:
        lines.append("- Smoke run: the sizes are shrunk, and the figures mean nothing.")
    return lines


def _row_table(run: Run, name: str) -> list[str]:
    group = rows.GROUPS[name]
    comparisons = [each for each in targets.COMPARISONS if each.group == name]
    table = []
    for task, work in group.rows(run.small).items():
        if not any(run.attempts(library, task) for library in group.libraries):
            continue
        record = {"Row": task, "Inputs": _shapes(work)}
        record |= {TITLES[library]: _time(run, library, task) for library in group.libraries}
        record |= {each.title: _cell(each.ratio(run, task)) for each in comparisons}
        table.append(record)
        if not (ours := run.fastest(OURS, task)):
            continue
        if not comparisons:
            record["Best peer / ours"] = _ratio(run.best_peer(task), ours)
            record["NumPy / ours"] = _ratio(run.fastest(NUMPY, task), ours)
            record["CUDA / ours, GPU times"] = _cell(targets.share_of_cuda(run, task))
            record["Our GPU time"] = _cell(ours["figures"].get("gpu_ms"))
            record["Our rate"] = _rate(work, milliseconds(ours))
        record["Our peak (MiB)"] = _cell(run.figure(OURS, task, "peak_bytes"), 2**20)
        record["CUDA's peak (MiB)"] = _cell(run.figure(CUDA, task, "peak_bytes"), 2**20)
        record["Dispatches"] = _cell(ours["figures"].get("dispatches"))
    return _table(table)


def _decoding_table(run: Run) -> list[str]:
    group, table = rows.GROUPS["decoding"], []
    for task, library in product(group.rows(run.small), group.libraries):
        if run.attempts(library, task):
            record = {"Row": task, "Library": TITLES[library]}
            if result := run.fastest(library, task):
                figures = result["figures"]
                record["Tokens a second"] = _number(1000 / figures["ms"])
                record["After the long prompt"] = _number(1000 / figures["long_ms"])
                record["Short prompt (ms)"] = _number(figures["prompt_ms"])
                record["Long prompt (ms)"] = _number(figures["long_prompt_ms"])
                record["Peak (MiB)"] = _cell(figures.get("peak_bytes"), 2**20)
            else:
                record["Tokens a second"] = _time(run, library, task)
            table.append(record)
    return _table(table)


def _memory_table(run: Run) -> list[str]:
    ratios = targets.memory_ratios(run)
    return _table(
        [
            {
                "Row": task,
                "Inputs": _shapes(work),
                "Inputs and output (MiB)": _number(work.traffic / 2**20),
                "Peak / that": f"{ratios[task]:.2f}" if task in ratios else _time(run, OURS, task),
            }
            for task, work in rows.memory_rows(run.small).items()
            if run.attempts(OURS, task)
        ]
    )


def _dtype_table(run: Run) -> list[str]:
    table = []
    for task, work in rows.dtype_rows(run.small).items():
        if work.dtype in rows.NATIVE and run.attempts(OURS, task):
            native = task.replace(work.dtype, rows.NATIVE[work.dtype])
            table.append(
                {
                    "Row": task,
                    "Inputs": _shapes(work),
                    "32 bits": _time(run, OURS, native),
                    "64 bits": _time(run, OURS, task),
                    "Ratio": _ratio(run.fastest(OURS, task), run.fastest(OURS, native)),
                }
            )
    return _table(table)


def _shapes(work: Work) -> str:
    """Those of the inputs, or of the output where there are none."""
    if isinstance(work, Decoding):
        return f"{work.prompt_lengths[0]} tokens"
    if isinstance(work, Training):
        batch, _labels, *weights = work.inputs
        return f"{'x'.join(map(str, batch))}, {sum(map(math.prod, weights)):,} weights"
    shapes = [shape[:-1] if work.is_complex else shape for shape in work.inputs or (work.output,)]
    return ", ".join("x".join(map(str, shape)) for shape in shapes) + " complex" * work.is_complex


def _time(run: Run, library: str, task: str) -> str:
    if run.valid(library, task):
        return _cell(run.figure(library, task))
    attempts = run.attempts(library, task)
    return attempts[0]["problem"].partition(":")[0].upper() if attempts else ""


def _cell(value: float | None, unit: float = 1) -> str:
    return "" if value is None else _number(value / unit)


def _ratio(other: Result | None, ours: Result | None) -> str:
    return f"{milliseconds(other) / milliseconds(ours):.2f}" if other and ours else ""


def _rate(work: Work, ms: float) -> str:
    if work.reference or isinstance(work, Decoding):
        return ""
    if work.op == "decode":
        return f"{_number(work.output[0] / ms * 1000)} tokens/s"
    if isinstance(work, Training | Inference):
        return f"{_number(work.inputs[0][0] / ms * 1000)} samples/s"
    if work.flops:
        return f"{_number(work.flops / ms / 1e9)} TFLOP/s"
    return f"{_number(work.traffic / ms / 1e6)} GB/s"


def _variants(run: Run) -> list[str]:
    """Every way in which a library did a row, where there was more than one."""
    lines = []
    for library in TITLES:
        for task in rows.all_rows(run.small):
            if len(results := run.valid(library, task)) > 1:
                times = (f"{r['variant'] or 'plain'} {_number(milliseconds(r))}" for r in results)
                lines.append(f"- {TITLES[library]} {task}: {'; '.join(times)}")
    return lines


def _verdict(verdict: targets.Verdict) -> str:
    measured = f": {verdict.measured}" if verdict.measured else ""
    return f"- **{STATUS[verdict.passed]}** {verdict.target}{measured}"


def _table(records: list[dict[str, str]]) -> list[str]:
    """A Markdown table, without the columns that are empty."""
    names = max(records, key=len, default={})
    columns = [name for name in names if any(record.get(name) for record in records)]
    if len(columns) < 2:
        return []
    body = [_line(record.get(name, "") for name in columns) for record in records]
    return [_line(columns), _line("---" for _ in columns), *body]


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cells) + " |"
