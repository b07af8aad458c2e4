"""Reading a model's JSON files."""

import json
from typing import Any

from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.errors import FormatError
from pyweb_tensor.io.sources import ModelSource
from pyweb_tensor.models.config import Config


def read_text(source: ModelSource, name: str) -> Steps[str | None]:
    data = yield from source.read(name)
    try:
        return None if data is None else data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise FormatError(f"{name} of {source.name} is not text: {error}") from None


def read_json(source: ModelSource, name: str, absent: Any) -> Steps[Any]:
    text = yield from read_text(source, name)
    try:
        return absent if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(
            f"{name} of {source.name} is not JSON ({error}); it starts with {str(text)[:40]!r}"
        ) from None


def read_config(source: ModelSource, name: str, required: bool = False) -> Steps[Config]:
    values = yield from read_json(source, name, None if required else {})
    if values is None:
        raise source.lacks(f"no {name}")
    return Config(values, name)
