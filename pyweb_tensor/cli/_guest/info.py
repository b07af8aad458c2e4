"""`pyweb-tensor info`: describes the device that tensors would use."""

import asyncio
import json
import platform
import sys
import textwrap
import warnings

import numpy as np

import pyweb_tensor as pw

BLOCKING_READS = {
    "native": "native (the thread waits)",
    "jspi": "jspi (Python is suspended while the GPU works)",
    "canvas": "canvas (a slower copy through a canvas, which needs no JSPI)",
    "none": "none (use `await t.data()`)",
}


def describe_host() -> str:
    python = f"Python {platform.python_version()}, NumPy {np.__version__}"
    if sys.platform != "emscripten":
        return f"{python}, {platform.system()}"
    import js
    import pyodide

    browser = next(word for word in js.navigator.userAgent.split() if "Chrome/" in word)
    return f"{python}, Pyodide {pyodide.__version__}, {browser}"


async def main(as_json: bool) -> None:
    device = await pw.init()
    if as_json:
        facts = {
            "version": pw.__version__,
            "host": describe_host(),
            "kind": device.kind,
            "name": device.name,
            "is_software": device.is_software,
            "blocking_reads": device.blocking_reads,
            "features": sorted(device.features),
            "limits": dict(device.limits),
        }
        print(json.dumps(facts))
        return
    rows = {
        "Version": pw.__version__,
        "Host": describe_host(),
        "Device": device.kind,
        "Adapter": device.name + (" (software)" if device.is_software else ""),
        "Blocking reads": BLOCKING_READS[device.blocking_reads],
        "Features": ", ".join(sorted(device.features)) or "none",
    }
    for label, text in rows.items():
        lines = textwrap.wrap(text, 80, break_on_hyphens=False)
        print(f"{label:<16}" + ("\n" + " " * 16).join(lines))
    if device.limits:
        print("Limits")
        for name, value in sorted(device.limits.items()):
            print(f"  {name:<46}{value:>16,}")


if __name__ == "__main__":
    warnings.formatwarning = lambda text, *_, **__: f"Warning: {text}\n"
    asyncio.run(main("--json" in sys.argv))
