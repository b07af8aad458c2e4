"""Jinja's filters and tests, with its names for their parameters."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from functools import partial, reduce
from numbers import Number
from typing import Any

from pyweb_tensor.models.jinja.values import Markup, Undefined, item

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
