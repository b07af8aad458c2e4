"""Writing a conversation out as a model's own chat template says."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from pyweb_tensor.backends.browser import IN_PYODIDE, call, js_array
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.io.sources import ModelSource
from pyweb_tensor.models.config import Config
from pyweb_tensor.models.files import read_config, read_text
from pyweb_tensor.models.scripts import JINJA

Messages = Sequence[Mapping[str, Any]]
Chat = Callable[[Messages], str]


def load_chat(source: ModelSource, config: Config) -> Steps[Chat | None]:
    """A function that gives the prompt for the next answer, if the model has a template."""
    template = (yield from read_text(source, "chat_template.jinja")) or config.get("chat_template")
    if isinstance(template, list):
        template = {item["name"]: item["template"] for item in template}.get("default")
    if not template:
        return None
    template = template.replace("\r\n", "\n")
    library = (yield from JINJA.load()) if IN_PYODIDE else None
    named = (yield from read_config(source, "special_tokens_map.json")).values | config.values
    tokens = {
        key: token["content"] if isinstance(token, dict) else token
        for key, token in named.items()
        if key.endswith("_token") and isinstance(token, (str, dict))
    }

    def prompt(messages: Messages) -> str:
        if not all(isinstance(message, Mapping) and "role" in message for message in messages):
            raise TypeError(
                "generate: expected a string, or a list of messages such as "
                f'{{"role": "user", "content": "Hello"}}, got {str(messages)[:60]}'
            )
        names = {**tokens, "messages": [*map(dict, messages)], "add_generation_prompt": True}
        return _in_javascript(library, template, names) if library else _in_python(template, names)

    return prompt


def _in_javascript(library: Any, template: str, names: dict[str, Any]) -> str:
    import js
    from pyodide.ffi import JsException

    try:
        parsed = js.Reflect.construct(library.Template, js_array(template))
        return str(call(parsed, "render", names))
    except JsException as error:
        _fail(error.message)


def _in_python(template: str, names: dict[str, Any]) -> str:
    from jinja2 import TemplateError
    from jinja2.sandbox import ImmutableSandboxedEnvironment  # A template is a stranger's code.

    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.globals.update(raise_exception=_fail, strftime_now=time.strftime)
    jinja.filters["tojson"] = lambda x, **options: json.dumps(
        x, **{"ensure_ascii": False} | options
    )
    try:
        return jinja.from_string(template).render(names)
    except TemplateError as error:
        _fail(str(error))


def _fail(message: str) -> NoReturn:
    raise ValueError(f"generate: the model's chat template failed: {message}") from None
