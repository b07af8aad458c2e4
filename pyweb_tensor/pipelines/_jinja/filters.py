"""Jinja's filters and tests, with its names for their parameters."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from functools import partial, reduce
from numbers import Number
from string import Formatter
from typing import Any, NoReturn

# What a template can reach. It is a stranger's code, so it only reads, and only plain data.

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


Functions = Mapping[str, Callable[..., Any]]

COMPARISONS: Functions = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda x, seq: x in seq,
}
TESTS: Functions = {
    **COMPARISONS,
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "equalto": operator.eq,
    "greaterthan": operator.gt,
    "lessthan": operator.lt,
    "sameas": operator.is_,
    "callable": callable,
    "defined": lambda x: not isinstance(x, Undefined),
    "undefined": lambda x: isinstance(x, Undefined),
    "none": lambda x: x is None,
    "true": lambda x: x is True,
    "false": lambda x: x is False,
    "boolean": lambda x: isinstance(x, bool),
    "integer": lambda x: type(x) is int,
    "float": lambda x: isinstance(x, float),
    "number": lambda x: isinstance(x, Number),
    "string": lambda x: isinstance(x, str),
    "mapping": lambda x: isinstance(x, Mapping),
    "iterable": lambda x: isinstance(x, Iterable),
    "sequence": lambda x: isinstance(x, Sized) and hasattr(x, "__getitem__"),
    "lower": lambda x: str(x).islower(),
    "upper": lambda x: str(x).isupper(),
    "even": lambda x: x % 2 == 0,
    "odd": lambda x: x % 2 == 1,
    "divisibleby": lambda x, num: x % num == 0,
}


def named(functions: Functions, name: str) -> Callable[..., Any]:
    if name not in functions:
        raise NotImplementedError(f"the {'test' if functions is TESTS else 'filter'} {name!r}")
    return functions[name]


def _follow(path: Any, value: Any) -> Any:
    """An `attribute` argument: None for the value itself, a number, or names with dots."""
    if not isinstance(path, str):
        return value if path is None else item(value, path)
    return reduce(item, [int(key) if key.isdigit() else key for key in path.split(".")], value)


def _key(case_sensitive: bool, attribute: Any, value: Any) -> Any:
    found = _follow(attribute, value)
    return found.lower() if isinstance(found, str) and not case_sensitive else found


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    return default_value if isinstance(value, Undefined) or (boolean and not value) else value


def _select(keeps: bool, values: Any, attribute: Any, test: str = "", *args: Any) -> Iterator[Any]:
    for value in values or ():
        if bool((named(TESTS, test) if test else bool)(_follow(attribute, value), *args)) == keeps:
            yield value


def apply_to_each(filters: Functions, values: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
    """The filter `map`."""
    for value in values or ():
        if args:
            yield named(filters, args[0])(value, *args[1:], **kwargs)
        else:
            found, default = _follow(kwargs["attribute"], value), kwargs.get("default")
            yield found if default is None else _default(found, default)


def _items(value: Any) -> Iterator[Any]:
    yield from () if isinstance(value, Undefined) else value.items()


def _sort(
    values: Any, reverse: bool = False, case_sensitive: bool = False, attribute: Any = None
) -> Any:
    paths = attribute.split(",") if isinstance(attribute, str) else [attribute]
    return sorted(
        values, key=lambda x: [_key(case_sensitive, path, x) for path in paths], reverse=reverse
    )


def _dictsort(
    value: Any, case_sensitive: bool = False, by: str = "key", reverse: bool = False
) -> Any:
    return _sort(value.items(), reverse, case_sensitive, ("key", "value").index(by))


def _unique(values: Any, case_sensitive: bool = False, attribute: Any = None) -> Iterator[Any]:
    firsts: dict[Any, Any] = {}
    for value in values:
        firsts.setdefault(_key(case_sensitive, attribute, value), value)
    yield from firsts.values()


def _extreme(choose: Any, values: Any, case_sensitive: bool = False, attribute: Any = None) -> Any:
    return choose(values, key=partial(_key, case_sensitive, attribute), default=Undefined("item"))


def _indent(text: str, width: int | str = 4, first: bool = False, blank: bool = False) -> str:
    space = width if isinstance(width, str) else " " * width
    head, *rest = (text + "\n").splitlines()
    return "\n".join([space * first + head, *(space + x if x or blank else x for x in rest)])


def _title(value: Any) -> str:
    return re.sub(r"[^-\s({\[<]+", lambda x: x[0][0].upper() + x[0][1:].lower(), str(value))


def _float(value: Any, default: Any = 0.0) -> Any:
    with suppress(TypeError, ValueError):
        return float(value)
    return default


def _int(value: Any, default: Any = 0, base: int = 10) -> Any:
    with suppress(TypeError, ValueError):
        return int(value, base) if isinstance(value, str) else int(value)
    with suppress(TypeError, ValueError, OverflowError):
        return int(float(value))
    return default


def _reverse(values: Any) -> Any:
    if isinstance(values, str):
        return values[::-1]
    return list(values)[::-1] if isinstance(values, Iterator) else reversed(values)


FILTERS: Functions = {
    "abs": abs,
    "capitalize": lambda x: str(x).capitalize(),
    "count": len,
    "d": _default,
    "default": _default,
    "dictsort": _dictsort,
    "first": lambda x: next(iter(x), Undefined("first")),
    "float": _float,
    "format": lambda x, *args, **kwargs: str(x) % (kwargs or args),
    "indent": _indent,
    "int": _int,
    "items": _items,
    "join": lambda x, d="", attribute=None: str(d).join(str(_follow(attribute, y)) for y in x),
    "last": lambda x: next(reversed(x), Undefined("last")),
    "length": len,
    "list": list,
    "lower": lambda x: str(x).lower(),
    "max": partial(_extreme, max),
    "min": partial(_extreme, min),
    "reject": lambda x, *test: _select(False, x, None, *test),
    "rejectattr": partial(_select, False),
    "replace": lambda x, old, new, count=-1: str(x).replace(str(old), str(new), count),
    "reverse": _reverse,
    "round": lambda x, precision=0: round(x, precision),
    "safe": Markup,
    "select": lambda x, *test: _select(True, x, None, *test),
    "selectattr": partial(_select, True),
    "sort": _sort,
    "string": lambda x: x if isinstance(x, str) else str(x),
    "sum": lambda x, attribute=None, start=0: sum((_follow(attribute, y) for y in x), start),
    "title": _title,
    "trim": lambda x, chars=None: str(x).strip(chars),
    "unique": _unique,
    "upper": lambda x: str(x).upper(),
}
