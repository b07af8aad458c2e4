"""The work of `embed` and `generate`."""

import asyncio
import io
import json
import sys
from collections.abc import Sequence
from typing import Any

import click

import pyweb_tensor as pw
from pyweb_tensor.cli._errors import ToolError
from pyweb_tensor.cli._progress import byte_bars

TEXTS_AT_ONCE = 256  # Between steps of the progress bar.


def embed(
    model: str, texts: Sequence[str], prompt_name: str | None, as_json: bool, **options: Any
) -> None:
    if not texts:
        texts = _piped("TEXT").split("\n")
        while not texts[-1].strip():  # Other blank lines keep each vector on its text's line.
            texts.pop()
    run = _load("feature-extraction", model, options)
    vectors: list[list[float]] = []
    is_brief = len(texts) <= TEXTS_AT_ONCE
    with click.progressbar(length=len(texts), file=sys.stderr, hidden=is_brief) as bar:
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            rows = run(texts[start : start + TEXTS_AT_ONCE], prompt_name=prompt_name).numpy()
            vectors += [[float(str(x)) for x in row] for row in rows]  # With float32's digits.
            bar.update(len(rows))
    if as_json:
        click.echo(json.dumps({"model": model, "texts": texts, "embeddings": vectors}))
    else:
        click.echo("\n".join(" ".join(map(str, vector)) for vector in vectors))


def generate(
    model: str,
    prompt: str | None,
    chat: bool | None,
    system: str | None,
    dtype: str | None,
    revision: str | None,
    tokenizer: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    if system is not None and chat is False:
        raise ToolError("--system is part of a chat, so it does not go with --no-chat")
    prompt = _piped("PROMPT").removesuffix("\n") if prompt is None else prompt
    options = {"dtype": dtype, "revision": revision, "tokenizer": tokenizer}
    run = _load("text-generation", model, options)
    if chat is None:
        chat = run.has_chat_template or system is not None
    if chat and not run.has_chat_template:
        raise ToolError(f"{model} has no chat template; leave out --chat and --system")
    turns = {"system": system, "user": prompt}
    messages = [{"role": role, "content": text} for role, text in turns.items() if text is not None]
    stream = run.stream(messages if chat else prompt, **settings)
    if as_json:
        text = "".join(stream)
        click.echo(json.dumps({"model": model, "text": text, "tokens": stream.tokens}))
        return
    if not chat:
        click.echo(prompt, nl=False)
    for piece in stream:
        click.echo(piece, nl=False)
    click.echo()


def _load(task: str, model: str, options: dict[str, Any]) -> Any:
    with byte_bars() as progress:
        return asyncio.run(pw.pipeline(task, model, progress=progress, **options))


def _piped(name: str) -> str:
    data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        raise ToolError(f"the input is not UTF-8, at byte {error.start}; convert it") from None
    if not text.strip():
        raise ToolError(f"give {name}, or pipe it in")
    return text
