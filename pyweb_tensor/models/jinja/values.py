"""What a template can reach. It is a stranger's code, so it only reads, and only plain data."""

from collections.abc import Iterator
from string import Formatter
from typing import Any, NoReturn

MAX_RANGE = 100_000
ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "'": "&#39;", '"': "&#34;"})
METHODS: dict[type, set[str]] = {
    str: {name for name in dir(str) if name[0] != "_"} - {"format_map"},
    dict: {"copy", "get", "items", "keys", "values"},
    list: {"copy", "count", "index"},
    tuple: {"count", "index"},
}


class Undefined:
    """It is empty and false. Anything else that is done with it raises."""

    def __init__(self, name: object) -> None:
        self._name = name

    def fail(self, *_: Any, **__: Any) -> NoReturn:
        raise NameError(f"{self._name!r} is undefined")

    __add__ = __radd__ = __call__ = __getitem__ = __int__ = __float__ = fail

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __len__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Undefined)

    def __hash__(self) -> int:
        return 0

    def __str__(self) -> str:
        return ""

    def __repr__(self) -> str:
        return "Undefined"


class Markup(str):
    """What `safe` gives. Even with no autoescaping, Jinja escapes a text that is added to it."""

    def __add__(self, other: str) -> "Markup":
        return Markup(str.__add__(self, _escaped(other)))

    def __radd__(self, other: str) -> "Markup":
        return Markup(str.__add__(_escaped(other), self))

    def __repr__(self) -> str:
        return f"Markup({str(self)!r})"


def _escaped(text: str) -> str:
    return text if isinstance(text, Markup) else str.translate(text, ENTITIES)


class Namespace:
    """The one thing that a template can change. `loop` is one too."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        self.values = dict(*args, **kwargs)


def attribute(owner: Any, name: str) -> Any:
    """`owner.name`: a method before an item."""
    if isinstance(owner, Undefined):
        owner.fail()
    if isinstance(owner, Namespace):
        return owner.values.get(name, Undefined(name))
    if isinstance(owner, str) and name == "format":
        return lambda *args, **kwargs: _PlainFormatter().vformat(owner, args, kwargs)
    if name in METHODS.get(str if isinstance(owner, str) else type(owner), ()):
        return getattr(owner, name)
    if isinstance(owner, dict) and not hasattr(owner, name):
        return owner.get(name, Undefined(name))
    return Undefined(name)


def item(owner: Any, key: Any) -> Any:
    """`owner[key]`: an item before a method."""
    try:
        return owner[key] if not isinstance(owner, type) else Undefined(key)
    except (TypeError, LookupError):
        return attribute(owner, key) if isinstance(key, str) else Undefined(key)


class _PlainFormatter(Formatter):
    def get_field(self, field_name: str, args: Any, kwargs: Any) -> Any:
        if "." in field_name:  # It would reach any attribute.
            raise NotImplementedError(f"the format field {field_name!r}")
        return super().get_field(field_name, args, kwargs)


def _range(*bounds: int) -> range:
    if len(range(*bounds)) > MAX_RANGE:
        raise OverflowError(f"a range may have at most {MAX_RANGE} numbers")
    return range(*bounds)


GLOBALS = {"dict": dict, "namespace": Namespace, "range": _range}
