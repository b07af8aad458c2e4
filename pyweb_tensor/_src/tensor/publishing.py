"""The wrapper around each public function, which leaves to NumPy what is not for a device.

That is a function of plain numbers, an argument with its own NumPy behaviour, a dtype that no GPU
has, and a keyword that only NumPy's function takes.
"""

from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction, isfunction
from typing import Any, TypeVar, cast

from pyweb_tensor._src.tensor.dialects import dialects, keeps_dialect
from pyweb_tensor._src.tensor.handle import Handle
from pyweb_tensor._src.tensor.typing import ORDINARY

T = TypeVar("T")

# These are asked to make a tensor, so they convert a table or a matrix like any other data.
_CONVERSIONS = {"array", "asarray", "ascontiguousarray", "asfortranarray", "tensor"}
_CONVERSIONS |= {"empty", "from_dlpack", "frombuffer", "fromiter", "full", "ones", "zeros"}
# NumPy's functions of these names do something else.
_UNRELATED = {"load", "save", "vectorize"}
# The functions that can give one number: those of these modules, and those of these names.
_SCALAR_MODULES = {"elementwise", "logic", "reductions", "statistics"}
_SCALAR_NAMES = {"argmax", "argmin", "count_nonzero", "digitize", "searchsorted", "where"}
_SCALAR_NAMES |= {"det", "dot", "inner", "interp", "norm", "polyval", "trapezoid", "vdot"}

_published: dict[Any, Any] = {}


def published(member: T, name: str | None = None) -> T:
    """What the package offers, under `name`, for a member of one of its modules."""
    if not isfunction(member) or iscoroutinefunction(member):
        return member
    if ".transforms." in member.__module__:  # Their arguments are for the user's function.
        return member
    name = name or member.__name__
    if name == "eval":  # It takes any tensor, and is in every loop that flushes.
        return member
    key = member, name in _CONVERSIONS
    if key not in _published:  # Two names for one function stay that.
        _published[key] = call = _wrapped(member, name)
        if member.__module__.startswith("pyweb_tensor._src."):
            call.__module__ = "pyweb_tensor"  # Where pickle has to find it.
        if member.__name__ in _CONVERSIONS:
            call.__name__ = call.__qualname__ = name
    return cast("T", _published[key])


def _wrapped(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    in_dialect = keeps_dialect(function)
    if name in _UNRELATED:
        return in_dialect
    package, *_, module = function.__module__.split(".")[1:]
    path = {"linalg": "linalg.", "fft": "fft.", "lib": "lib.stride_tricks."}.get(package, "") + name
    converts = name in _CONVERSIONS
    gives_number = module in _SCALAR_MODULES or name in _SCALAR_NAMES

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        given = (*args, *options.values()) if options else args
        if given and not converts:
            first = given[0]
            is_unusual = gives_number and not isinstance(first, Handle)
            for x in given:  # In Pyodide, this is quicker than `map`.
                if type(x) not in ORDINARY:
                    is_unusual = True
            if is_unusual or (
                type(first) in (list, tuple) and not ORDINARY.issuperset(map(type, first))
            ):
                from pyweb_tensor._src.tensor import masked
                from pyweb_tensor._src.tensor.deferring import answer

                is_elementwise = path in masked.ELEMENTWISE and (path != "where" or len(given) > 1)
                if is_elementwise and any(map(masked.is_masked, given)):
                    return masked.elementwise(call, *args, **options)
                if path in masked.REDUCTIONS and args and masked.is_masked(first):
                    return masked.reduction(call, *args, **options)
                if (result := answer(path, args, options, gives_number)) is not NotImplemented:
                    return result
        try:
            return (in_dialect if dialects else function)(*args, **options)
        except (TypeError, ValueError) as error:
            from pyweb_tensor._src.tensor.deferring import answer_instead

            return answer_instead(error, path, call, args, options)

    return call
