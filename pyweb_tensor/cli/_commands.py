"""The subcommands of `pyweb-tensor`: their options and help. The work is done elsewhere."""

import asyncio
import contextlib
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from pyweb_tensor.cli import _server as server
from pyweb_tensor.cli._browser import GUEST, run_in_browser
from pyweb_tensor.cli._errors import in_one_line
from pyweb_tensor.cli._export import export_app
from pyweb_tensor.cli._guest import bench as guest_bench, info as guest_info
from pyweb_tensor.cli._guest.lenet import SCHEDULERS, Settings

F = TypeVar("F", bound=Callable[..., Any])


class Commands(click.Group):
    """Every command reports its errors and warnings as one line each."""

    def invoke(self, ctx: click.Context) -> Any:
        with in_one_line():
            return super().invoke(ctx)


def refuse_notebook(_context: click.Context, _parameter: click.Parameter, path: Path) -> Path:
    """A notebook's JSON can be valid Python, which would run and do nothing."""
    if path.suffix.lower() == ".ipynb":
        raise click.BadParameter(
            f"{path} is a notebook. Make a script of it with `jupyter nbconvert --to script`."
        )
    return path


def refuse_adapter_on_desktop(adapter: str | None, desktop: bool) -> None:
    if adapter and desktop:
        raise click.UsageError("--adapter is for the browser, so it does not go with --desktop")


script_argument = click.argument(
    "script", type=click.Path(exists=True, dir_okay=False, path_type=Path), callback=refuse_notebook
)
with_option = click.option(
    "--with",
    "packages",
    multiple=True,
    metavar="PACKAGE",
    help="A pip requirement or a wheel that the script needs. Repeatable.",
)
adapter_option = click.option(
    "--adapter",
    type=click.Choice(["auto", "hardware", "software"]),
    help="The browser's WebGPU adapter. auto, the default, takes a GPU or else WebAssembly.",
)
desktop_option = click.option(
    "--desktop", is_flag=True, help="Use this Python and wgpu, not the browser."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for a script.")
revision_option = click.option(
    "--revision", metavar="NAME", help="A branch, tag or commit on the Hub."
)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pyweb-tensor")
def cli() -> None:
    """NumPy on the GPU, in the browser: run, measure and publish Python programs."""


@cli.command(context_settings={"allow_interspersed_args": False})
@with_option
@adapter_option
@click.option("--no-jspi", is_flag=True, help="Behave like a browser that lacks JSPI.")
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Stop the script after this long, with exit code 124.",
)
@script_argument
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(
    script: Path,
    args: tuple[str, ...],
    packages: tuple[str, ...],
    adapter: str | None,
    no_jspi: bool,
    timeout: float | None,
) -> None:
    """Run a script in Pyodide in headless Chromium.

    Everything after SCRIPT goes to the script. It may use top-level await, and read and write
    files in its own folder and in the working folder.
    """
    sys.exit(
        run_in_browser(
            script, args, packages=packages, adapter=adapter, jspi=not no_jspi, timeout=timeout
        )
    )


@cli.command()
@script_argument
@click.option(
    "--assets",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A file or folder that the script reads. Repeatable.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="dist",
    show_default=True,
    metavar="FOLDER",
    help="The folder to write.",
)
@click.option("--title", help="The page's title. The default is the script's name.")
@with_option
def export(
    script: Path,
    assets: tuple[Path, ...],
    output: Path,
    title: str | None,
    packages: tuple[str, ...],
) -> None:
    """Turn a script into a static site that needs no other host.

    The page shows what the script prints, and each picture from pw.imshow. Modules that the
    script imports from its own folder come along.
    """
    app = export_app(script, output, assets=assets, packages=packages, title=title or script.stem)
    for name in app.missing_imports:
        click.echo(
            f"Warning: the script imports {name}, which is not in the export. "
            "Add its package with --with.",
            err=True,
        )
    command = shlex.join(["pyweb-tensor", "serve", output.as_posix()])
    click.echo(f"Wrote {app.nbytes / 1e6:.1f} MB to {output}. Try it: {command}")


@cli.command()
@click.argument(
    "folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default="."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    metavar="N",
    help="0 picks a free one.",
)
@click.option(
    "--isolated",
    is_flag=True,
    help="Send the headers of cross-origin isolation, which the wasm device needs for threads.",
)
def serve(folder: Path, port: int, isolated: bool) -> None:
    """Serve a folder to this machine's browser.

    WebGPU needs a secure page, which a file:// page is not and a loopback address is.
    """
    headers = server.ISOLATION if isolated else None
    with (
        server.serve({"/": folder.resolve()}, port=port, headers=headers) as origin,
        contextlib.suppress(KeyboardInterrupt),
    ):
        click.echo(f"Serving {folder} at {origin}/ (Ctrl+C stops)")
        while True:
            time.sleep(3600)


@cli.command()
@click.argument("name")
@click.argument("files", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Copy the files here. By default they stay in Hugging Face's cache.",
)
@revision_option
@json_option
def download(
    name: str, files: tuple[str, ...], output: Path | None, revision: str | None, as_json: bool
) -> None:
    """Fetch a model by its Hub name or URL, and print its folder.

    Without FILES it gets the weights, the settings and the tokenizer.
    """
    from pyweb_tensor.cli import _weights as weights

    weights.download(name, files, output, revision, as_json)


@cli.command()
@click.argument("source", metavar="IN")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    required=True,
    metavar="OUT",
    help="A .safetensors or .npz file, or a folder for a model with its settings.",
)
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float16", "bfloat16", "float64", "q4", "q5", "q6", "q8"]),
    help="Cast the floats, or quantize a model's matrices for pw.pipeline.",
)
@click.option("--max-shard-size", metavar="SIZE", help="Write shards of at most this, like 500MB.")
@json_option
def convert(
    source: str, output: Path, dtype: str | None, max_shard_size: str | None, as_json: bool
) -> None:
    """Write weights in another format or dtype.

    IN is a safetensors, .npy, .npz or .onnx file or URL, an index of shards, a model's folder,
    or a Hub name.
    """
    from pyweb_tensor.cli import _weights as weights

    weights.convert(source, output, dtype, max_shard_size, as_json)


@cli.command()
@click.argument("file", required=False)
@json_option
@adapter_option
@desktop_option
def info(file: str | None, as_json: bool, adapter: str | None, desktop: bool) -> None:
    """Show the device, or the tensors in a FILE of weights.

    Alone, it shows the device's features and limits, and how blocking reads work. FILE is
    anything that convert reads, and it shows names, dtypes, shapes, sizes and metadata.
    """
    refuse_adapter_on_desktop(adapter, desktop)
    if file is not None:
        from pyweb_tensor.cli import _weights as weights

        if adapter or desktop:
            raise click.UsageError("--adapter and --desktop are for the device, not for a FILE")
        weights.describe(file, as_json)
    elif desktop:
        asyncio.run(guest_info.main(as_json))
    else:
        sys.exit(run_in_browser(GUEST / "info.py", ["--json"] if as_json else [], adapter=adapter))


@cli.command()
@click.option(
    "--size",
    type=click.IntRange(min=1),
    metavar="N",
    help="The side of the matrices. The default is 1024 on a GPU, else 256.",
)
@adapter_option
@desktop_option
def bench(size: int | None, adapter: str | None, desktop: bool) -> None:
    """Time a few operations against NumPy."""
    refuse_adapter_on_desktop(adapter, desktop)
    if desktop:
        asyncio.run(guest_bench.main(size))
    else:
        sys.exit(run_in_browser(GUEST / "bench.py", [str(size)] if size else [], adapter=adapter))


@cli.command(context_settings={"show_default": True})
@click.option(
    "--data",
    metavar="PATH",
    help="IDX or CSV digits: a file, folder or URL. By default 5,000 are fetched with pip.",
)
@click.option("--label", type=click.Choice(["first", "last"]), help="A CSV file's label column.")
@click.option(
    "-e",
    "--epochs",
    type=click.IntRange(min=1),
    default=Settings.epochs,
    metavar="N",
    help="Passes over the digits.",
)
@click.option(
    "-b",
    "--batch-size",
    type=click.IntRange(min=1),
    default=Settings.batch_size,
    metavar="N",
    help="Digits in each step.",
)
@click.option(
    "--lr",
    type=click.FloatRange(0, min_open=True),
    default=Settings.lr,
    metavar="RATE",
    help="The peak learning rate.",
)
@click.option(
    "--scheduler",
    type=click.Choice(SCHEDULERS),
    default=Settings.scheduler,
    help="How the rate falls after the warm-up.",
)
@click.option(
    "--warmup",
    type=click.FloatRange(min=0),
    default=Settings.warmup,
    metavar="EPOCHS",
    help="Raise the rate from zero over this long.",
)
@click.option(
    "--patience",
    type=click.IntRange(min=1),
    metavar="EPOCHS",
    help="Stop after this long with no lower held-out loss.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=Settings.seed,
    metavar="N",
    help="Sets the weights, the batches and the held-out digits.",
)
@click.option(
    "--checkpoint",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="PATH",
    help="Written after each epoch and on quitting.  [default: lenet.safetensors]",
)
@click.option(
    "--resume",
    is_flag=False,
    flag_value="",
    metavar="[PATH]",
    help="Go on from the checkpoint, with its settings.",
)
@click.option("--no-tui", is_flag=True, help="Print a line an epoch, with no dashboard.")
def train(checkpoint: Path | None, resume: str | None, no_tui: bool, **settings: Any) -> None:
    """Train LeNet-5 on MNIST, with a live dashboard.

    q or Ctrl+C saves a checkpoint and quits.
    """
    from pyweb_tensor.cli._training import run_training

    source = click.get_current_context().get_parameter_source
    given = {name: settings[name] for name in settings if source(name) != ParameterSource.DEFAULT}
    checkpoint = checkpoint or Path(resume or "lenet.safetensors")
    run_training(given, checkpoint, None if resume is None else Path(resume or checkpoint), no_tui)


def model_options(default: str) -> Callable[[F], F]:
    options = (
        click.option(
            "-m",
            "--model",
            default=default,
            show_default=True,
            metavar="NAME",
            help="A Hub name, a folder or a URL.",
        ),
        revision_option,
        click.option(
            "--tokenizer", metavar="NAME", help="Another model to take the tokenizer from."
        ),
        click.option(
            "--dtype",
            type=click.Choice(["float32", "float16", "bfloat16", "q4", "q5", "q6", "q8"]),
            help="The weights' dtype. The default is float32, or that of a quantized or GGUF file.",
        ),
    )

    def add_options(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


@cli.command()
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@model_options("sentence-transformers/all-MiniLM-L6-v2")
@click.option(
    "--pooling", type=click.Choice(["mean", "cls", "max"]), help="How tokens make one vector."
)
@click.option("--normalize/--no-normalize", default=None, help="Scale to unit length.")
@click.option(
    "--prompt-name", metavar="NAME", help="One of the model's own prompts, such as query."
)
@json_option
def embed(**options: Any) -> None:
    """Print a vector for each text, one to a line.

    The model may also be an .onnx file. Without TEXT, each line of the input is one. Pooling and
    normalization are as the model's files say, unless they are given.
    """
    from pyweb_tensor.cli import _pretrained as pretrained

    pretrained.embed(**options)


@cli.command()
@click.argument("prompt", required=False)
@model_options("HuggingFaceTB/SmolLM2-135M-Instruct")
@click.option(
    "-n",
    "--max-new-tokens",
    type=click.IntRange(min=0),
    metavar="N",
    help="The most tokens to write. By default 256.",
)
@click.option("--temperature", type=float, help="0 takes the likeliest token.")
@click.option("--top-k", type=int, metavar="N", help="Draw from this many of the likeliest tokens.")
@click.option("--top-p", type=float, help="Draw from this much of the probability.")
@click.option("--min-p", type=float, help="Draw from tokens with this share of the best one's.")
@click.option("--repetition-penalty", type=float, help="Above 1, repeats are less likely.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Makes the draws repeatable.")
@click.option(
    "--chat/--no-chat",
    default=None,
    help="Answer the prompt, or continue it. The default is to answer if the model can.",
)
@click.option("--system", metavar="TEXT", help="The chat's system message.")
@json_option
def generate(**options: Any) -> None:
    """Generate text, and print it as it comes.

    Without PROMPT it reads the input. Sampling is as the model's files say, unless it is given.
    """
    from pyweb_tensor.cli import _pretrained as pretrained

    pretrained.generate(**options)
