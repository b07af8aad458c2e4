"""Gather what the benchmark needs into one folder, for a box with no network.

    python -m benchmarks.kit build/bench [--archive kit.txz]

makes build/bench/kit. The benchmark's own source and the wheel stay outside it.
"""

import argparse
import json
import shutil
import subprocess
from pathlib import Path

import onnx
import onnx.parser

from pyweb_tensor.cli._wheel import compiled_numpy

HERE = Path(__file__).parent

# Folder in the kit: patterns under node_modules.
COPIED = {
    "pyodide": (
        "pyodide/pyodide.mjs",
        "pyodide/pyodide.asm.*",
        "pyodide/pyodide-lock.json",
        "pyodide/python_stdlib.zip",
    ),
    "tfjs-wasm": ("@tensorflow/tfjs-backend-wasm/dist/tfjs-backend-wasm-simd.wasm",),
    "wllama": ("@wllama/wllama/esm/index.min.js", "@wllama/wllama/esm/wasm/wllama.wasm"),
    "ort": (
        "onnxruntime-web/dist/ort.jspi.bundle.min.mjs",
        "onnxruntime-web/dist/ort-wasm-simd-threaded.jspi.*",
    ),
}
BUNDLED = {
    "jax.mjs": 'export * from "@jax-js/jax"; export { ONNXModel } from "@jax-js/onnx";',
    "tfjs.mjs": """export * from "@tensorflow/tfjs-core";
        import "@tensorflow/tfjs-core/dist/public/chained_ops/register_all_chained_ops";
        import "@tensorflow/tfjs-core/dist/register_all_gradients";
        import "@tensorflow/tfjs-backend-webgpu";""",
    "tfjs-wasm/tfjs.mjs": """export * from "@tensorflow/tfjs-core";
        export * from "@tensorflow/tfjs-backend-wasm";""",
}


def run(*command: str | Path, cwd: Path | None = None, stdin: str | None = None) -> str:
    return subprocess.run(
        command, cwd=cwd, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def add_npm_packages(kit: Path, downloads: Path) -> None:
    manifest = Path(shutil.copy(HERE / "package.json", downloads))
    run("npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", cwd=downloads)
    modules = downloads / "node_modules"
    versions = json.loads(manifest.read_text())["dependencies"]
    (kit / "versions.json").write_text(json.dumps(versions, indent=2))

    for folder, patterns in COPIED.items():
        (kit / folder).mkdir()
        for pattern in patterns:
            for file in modules.glob(pattern):
                shutil.copy(file, kit / folder)
    for name, entry in BUNDLED.items():
        run(
            modules / ".bin/esbuild",
            *("--bundle", "--format=esm", "--platform=browser", "--log-level=error"),
            f"--outfile={kit / name}",
            cwd=downloads,
            stdin=entry,
        )


def add_models(kit: Path) -> None:
    for source in (HERE / "onnx").glob("*.txt"):
        onnx.save(onnx.parser.parse_model(source.read_text()), kit / f"ort/{source.stem}.onnx")


def build(folder: Path) -> None:
    """Make `folder/kit`. It appears only when complete, so a failed build keeps the old one."""
    downloads, draft, kit = folder / "downloads", folder / "kit.partial", folder / "kit"
    downloads.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    add_npm_packages(draft, downloads)
    shutil.copy(compiled_numpy(), draft / "numpy.whl")  # With bytecode, a worker starts sooner.
    add_models(draft)
    shutil.rmtree(kit, ignore_errors=True)
    draft.rename(kit)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kit", description=__doc__)
    parser.add_argument("folder", type=Path, help="gets kit/, and downloads/ as a cache")
    parser.add_argument("--archive", type=Path, help="also pack kit/ into this .txz file")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    build(folder)
    if arguments.archive:
        compress = "--use-compress-program=xz -4 --threads=0"
        run("tar", "--create", compress, "--file", arguments.archive, "-C", folder, "kit")


if __name__ == "__main__":
    main()
