"""Writing a conversation out as a model's own chat template says, as `transformers` does."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NoReturn

import numpy as np

from pyweb_tensor._src.backends.browser import IN_PYODIDE
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.io.sources import ModelSource
from pyweb_tensor.pipelines._config import Config, read_text
from pyweb_tensor.pipelines._jinja.templates import compile_template
from pyweb_tensor.pipelines._tokenizer.tokenizer import special_tokens

Messages = Sequence[Mapping[str, Any]]
Chat = Callable[[Messages], str]

REASONING = ("reasoning_content", "thinking", "reasoning")  # Templates differ in which they read.


def load_chat(source: ModelSource, config: Config) -> Steps[Chat | None]:
    """A function that gives the prompt for the next answer, if the model has a template."""
    found = (yield from read_text(source, "chat_template.jinja")) or config.get("chat_template")
    if not found:
        return None
    if isinstance(found, list):
        found = {item["name"]: item["template"] for item in found}
    templates = found if isinstance(found, dict) else {"default": found}
    variables = special_tokens(config) | {
        "tools": None,
        "documents": None,
        "add_generation_prompt": True,
        "raise_exception": _raise_exception,
        "strftime_now": lambda format: datetime.now().strftime(format),
    }

    @cache
    def compiled() -> Callable[[Mapping[str, Any]], str]:
        if "default" not in templates:
            raise ValueError(f"of {', '.join(templates)}, none is named default")
        compile = compile_template if IN_PYODIDE else _compile_with_jinja2
        return compile(templates["default"], {"tojson": _to_json})

    def prompt(messages: Messages) -> str:
        if not all(isinstance(message, Mapping) and "role" in message for message in messages):
            raise TypeError(
                "generate: expected a string, or a list of messages such as "
                f'{{"role": "user", "content": "Hello"}}, got {str(messages)[:60]}'
            )
        conversation = [_message(message) for message in messages]
        try:
            return compiled()(variables | {"messages": conversation})
        except NotImplementedError as error:
            raise NotImplementedError(
                f"generate: the model's chat template uses {error}, which is not supported in a "
                "browser; pass the prompt as a string"
            ) from None
        except Exception as error:  # A template can fail in any way that Python can.
            raise ValueError(f"generate: the model's chat template failed: {error}") from None

    return prompt


def _message(message: Mapping[str, Any]) -> dict[str, Any]:
    fields = {key: _plain(value) for key, value in message.items() if value is not None}
    for key in REASONING:
        if key in fields:
            return {"thinking": fields[key], **fields, "reasoning_content": fields[key]}
    return fields


def _plain(value: Any) -> Any:
    """A template gets data, and no object whose methods it could call."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return str.__str__(value) if isinstance(value, str) else value
    raise TypeError(
        f"generate: a message has a {type(value).__name__}; use strings, numbers, lists and dicts"
    )


def _compile_with_jinja2(source: str, filters: Any) -> Callable[[Mapping[str, Any]], str]:
    from jinja2 import ext, nodes
    from jinja2.sandbox import ImmutableSandboxedEnvironment  # A template is a stranger's code.

    class Generation(ext.Extension):
        """It marks the assistant's words for training, and adds nothing to them."""

        tags = {"generation"}  # noqa: RUF012 (as Jinja declares it)

        def parse(self, parser: Any) -> nodes.Node:
            next(parser.stream)
            return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))

    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, ext.loopcontrols]
    )
    jinja.filters.update(filters)
    return jinja.from_string(source).render


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise_exception(message: str) -> NoReturn:
    raise ValueError(message)
