"""The Python state that the lines of a recorded call can read or change, noted before each runs.

A chain such as `config.rates["a"]` is followed exactly. The object at its end *escapes*: the
program may do anything with it. So all its items are noted, and each of its attributes that any
line has named.
"""

import gc
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import cache, cached_property, partial
from operator import attrgetter, call, itemgetter
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any
from weakref import ref

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.graph.sizes import MIB
from pyweb_tensor._src.tensor.handle import Handle
from pyweb_tensor._src.transforms.bindings import (
    ROOTS,
    Get,
    value_at,
)
from pyweb_tensor._src.transforms.effects import Model, ParameterGroup, Table
from pyweb_tensor._src.transforms.lines import Chain, Line, Link
from pyweb_tensor._src.transforms.lookups import (
    Lookups,
    is_constant,
    is_known_by_identity,
    is_of_ours,
)
from pyweb_tensor._src.transforms.purity import (
    is_native,
    is_ours,
    is_program,
    is_pure,
    is_reflective,
    is_value,
    module_of,
)

# Beyond these, checking would cost more than a replay saves.
MAX_ITEMS = 10_000
MAX_STEPS = 200_000
MAX_ARRAY_BYTES = MIB

_CACHED = type(cache(len))
_CONTAINERS = (object, tuple, list, dict, OrderedDict, defaultdict, set, frozenset, deque)
_WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    MethodWrapperType: ("__name__", "__self__"),
    partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    _CACHED: ("__wrapped__",),
}
_CONTENTS: dict[type, Get] = {ref: call, MappingProxyType: dict, bytearray: bytes}


class Reads(Lookups):
    """Decides which look-ups to make, and refuses what cannot be checked by any."""

    def __init__(
        self,
        roots: list[Any],
        variables: Collection[tuple[int, Hashable]],
        refuse: Callable[[str], None],
        note_array: Callable[[Any], None],
    ) -> None:
        """`variables` has the id of the holder, and the key, of each place to pass over."""
        super().__init__(roots, variables)
        self._refuse, self._note_array = refuse, note_array
        self._pending: deque[int] = deque()
        self._escaped: set[int] = set()
        self._names = {"__call__", "forward"}
        self._unnamed: dict[str, list[Callable[[], int | None]]] = defaultdict(list)
        self._is_reflective = False
        self._functions: dict[int, list[int]] = defaultdict(list)  # By the id of their code.
        self._entered: dict[int, list[Chain]] = {}  # Likewise: the chains from its cells.
        self._methods: dict[int, list[str]] = defaultdict(list)  # Likewise: its names in classes.

    def start(self, count: int) -> None:
        """Let the first `count` roots escape."""
        for at, root in enumerate(self._objects[ROOTS][:count]):
            x: Any = root.__self__ if type(root) is MethodType else root
            label = (
                x.__name__ if type(x) in (FunctionType, BuiltinFunctionType) else type(x).__name__
            )
            self._escape(self._step(ROOTS, itemgetter(at), label))
        self._finish()

    def enter(self, code: CodeType) -> bool:
        """Note a call. Gives whether its function is one that has been reached."""
        self.name(self._methods.pop(id(code), ()))
        if id(code) not in self._entered:
            self._entered[id(code)] = []
            for at in self._functions[id(code)]:
                self._defaults(at)
            self._finish()
        return bool(self._functions[id(code)])

    def run(self, line: Line, code: CodeType, scope: dict[str, Any], builtins: Any) -> None:
        """Note a line that is about to run for the first time."""
        for chain in line.chains:
            if chain.scope == "cell":
                self._entered[id(code)].append(chain)
                for at in self._functions[id(code)]:
                    self._follow(self._cell(at, chain.name), chain.links)
            elif chain.scope == "import":
                self._escape(self._constant(sys.modules.get(chain.name), chain.name))
            else:
                self._follow(self._global(chain.name, scope, builtins), chain.links)
        self.name(line.attributes)
        if self._is_reflective:
            self.name(line.strings)

    def name(self, names: Iterable[str]) -> None:
        """Follow these attributes of every object that escapes."""
        self._name(names)
        self._finish()

    # Chains.

    def _follow(self, at: int | None, links: tuple[Link, ...]) -> None:
        for done, (is_attribute, key) in enumerate(links):
            if at is None:
                return
            x, label = self._objects[at], self._steps[at].label
            if _is_closed(x):
                if issubclass(type(x), ModuleType):
                    self._follow_ours(x, label, links[done:])
                elif is_attribute and _takes_attributes(x) and not hasattr(type(x), key):
                    at = self._own(at, key)
                    continue
                else:
                    self._name(link.key for link in links[done:] if link.is_attribute)
                    self._escape(at)
                return
            if browser.is_js(x) and is_attribute:
                at = self._step(at, attrgetter(key), f"{label}.{key}", key=key)
            elif is_attribute and (get := self._stored_attribute(at, key)):
                at = get()
            elif not is_attribute and _has_item(x, key):
                at = self._item(at, key, f"{label}[{key!r}]")
            else:
                self._name(link.key for link in links[done:] if link.is_attribute)
                break
        self._escape(at)

    def _follow_ours(self, x: Any, label: str, links: tuple[Link, ...]) -> None:
        """A program may replace a function of ours. Some are NumPy's, and some read files."""
        module, name = x, ""
        for is_attribute, key in links:
            if not (is_attribute and issubclass(type(x), ModuleType)):
                break
            module, name, x, label = x, key, getattr(x, key, None), f"{label}.{key}"
        if type(x) is FunctionType and name in vars(module):
            self._check_function(self._constant(module, label), name, label)
            if not is_known_by_identity(x):
                return
        if callable(x) and not is_pure(module_of(x), getattr(x, "__name__", "")):
            self._unfit(self._constant(x, label))

    def _check_function(self, holder: int, name: str, label: str) -> None:
        """Note a function of one of our modules or classes, and any that has been put there."""
        at = self._step(holder, attrgetter(name), label, key=("function", name))
        if not is_known_by_identity(self._objects[at]):
            self._escape(at)

    def _stored_attribute(self, at: int, name: str) -> Callable[[], int | None] | None:
        """How to step to it, unless getting it runs code."""
        x = self._objects[at]
        kind: Any = type(x)
        if kind is ModuleType:
            if not is_program(x.__name__):
                getattr(x, name, None)  # NumPy loads its parts on first use.
            return partial(self._own, at, name) if name in vars(x) else None
        if kind is FunctionType and not hasattr(kind, name):
            return partial(self._own, at, name)
        is_plain = kind is SimpleNamespace or (
            kind.__getattribute__ is object.__getattribute__ and is_program(module_of(kind))
        )
        if not is_plain or any(name in vars(base) for base in kind.__mro__):
            return None
        if name not in getattr(x, "__dict__", ()) or is_of_ours(x):
            return None
        self._bases(self._class_of(at))
        return partial(self._own, at, name)

    # Objects that escape.

    def _escape(self, at: int | None) -> None:
        if at is not None and at not in self._escaped:
            self._escaped.add(at)
            self._pending.append(at)

    def _name(self, names: Iterable[str]) -> None:
        for name in names:
            if name == "__dict__":
                self._reflect()
            if name not in self._names:
                self._names.add(name)
                for get in self._unnamed.pop(name, ()):
                    self._escape(get())

    def _reflect(self) -> None:
        """From now on any attribute of an instance may be read."""
        if not self._is_reflective:
            self._is_reflective = True
            for get in self._unnamed.pop("", ()):
                self._escape(get())

    def _offer(self, name: str, get: Callable[[], int | None], is_data: bool) -> None:
        """Take a step once a line names it."""
        if name in self._names or (is_data and self._is_reflective):
            self._escape(get())
            return
        self._unnamed[name].append(get)
        if is_data:
            self._unnamed[""].append(get)

    def _finish(self) -> None:
        while self._pending:
            at = self._pending.popleft()
            if len(self._steps) > MAX_STEPS:
                self._too_large(at)
                self._pending.clear()
            else:
                self._open(at)

    def _open(self, at: int) -> None:
        x, label = self._objects[at], self._steps[at].label
        kind = type(x)
        if is_value(x):
            if kind is attrgetter:
                self._reflect()
            elif kind is str and self._is_reflective:
                self._name([x])
        elif _is_closed(x):
            for name in [*vars(x)] if _takes_attributes(x) else ():
                self._offer(name, partial(self._own, at, name), True)
        elif browser.is_js(x):
            self._unfit(at)
        elif kind is FunctionType:
            self._open_function(at)
        elif kind in _WRAPPERS:
            for name in _WRAPPERS[kind]:
                self._escape(self._step(at, attrgetter(name), label))
            if kind is _CACHED and is_program(x.__module__ or "__main__"):
                self._escape(self._step(at, _cache_entries, f"{label}'s cache"))
        elif kind in _CONTENTS:
            self._escape(self._step(at, _CONTENTS[kind], label))
        elif issubclass(kind, np.ndarray):
            self._open_array(at)
        elif issubclass(kind, ModuleType):
            for name in [*vars(x)]:
                self._offer(name, partial(self._own, at, name), False)
        elif issubclass(kind, type):
            self._open_class(at)
        elif kind is BuiltinFunctionType and not isinstance(x.__self__, ModuleType | None):
            self._escape(self._step(at, attrgetter("__self__"), label))
        elif is_constant(x):
            self._require_pure(at, module_of(x), getattr(x, "__name__", kind.__name__))
        else:
            self._open_instance(at)

    def _defaults(self, function: int) -> None:
        for name in ("__defaults__", "__kwdefaults__"):
            self._escape(self._step(function, attrgetter(name), "a default", key=name))

    def _open_function(self, at: int) -> None:
        x, label = self._objects[at], self._steps[at].label
        code, module = x.__code__, x.__globals__.get("__name__", "")
        if not is_program(module, code.co_filename):
            self._require_pure(at, module, x.__name__)
            if module == "functools" and "registry" in vars(x):  # That of `singledispatch`.
                self._escape(self._own(at, "registry"))
            for name, cell in zip(code.co_freevars, x.__closure__ or (), strict=True):
                if callable(value_at(cell, None)):  # It may be a decorator's wrapper.
                    self._escape(self._cell(at, name))
            return
        self._step(at, attrgetter("__code__"), label)
        self._constant(x.__globals__, "")
        self._step(at, attrgetter("__globals__"), label)
        for name in [*vars(x)]:
            self._offer(name, partial(self._own, at, name), False)
        self._functions[id(code)].append(at)
        if id(code) in self._entered:
            self._defaults(at)
            for chain in self._entered[id(code)]:
                self._follow(self._cell(at, chain.name), chain.links)

    def _open_array(self, at: int) -> None:
        self._note_array(x := self._objects[at])
        if x.nbytes > MAX_ARRAY_BYTES:
            self._too_large(at)
        elif type(x) is not np.ndarray or x.dtype.hasobject:
            self._unfit(at)
        else:
            for get in (attrgetter("shape"), attrgetter("dtype"), np.ndarray.tobytes):
                self._step(at, get, self._steps[at].label)

    def _open_class(self, at: int) -> None:
        for base in self._objects[at].__mro__:
            if not is_program(module_of(base)):
                self._require_pure(at, module_of(base), base.__name__)
        for base in self._bases(at):
            for name, member in [*vars(self._objects[base]).items()]:
                if type(member) not in (MemberDescriptorType, GetSetDescriptorType):
                    is_data = not hasattr(type(member), "__get__") and name[:1] != "_"
                    self._offer(name, partial(self._own, base, name), is_data)
                # Python calls some methods, such as `__getitem__`, and we call others.
                if type(function := getattr(member, "__func__", member)) is FunctionType:
                    self._methods[id(function.__code__)].append(name)
                    if id(function.__code__) in self._entered:
                        self._name([name])

    def _open_instance(self, at: int) -> None:
        x = self._objects[at]
        kind = type(x)
        bases = [base for base in kind.__mro__ if base not in _CONTAINERS]
        is_iterator = hasattr(kind, "__next__") and not is_program(module_of(kind))
        if is_iterator or any(is_native(base) and base is not SimpleNamespace for base in bases):
            self._unfit(at)
            return
        self._open_items(at)
        if not bases:
            return
        if is_ours(kind.__module__):
            self._require_pure(at, kind.__module__, kind.__name__)
            if issubclass(kind, Model):
                self._class_of(at)
        else:
            self._escape(self._class_of(at))
        if issubclass(kind, Model) and type(getattr(kind, "forward", None)) is FunctionType:
            owner = next(base for base in bases if "forward" in vars(base))
            if is_ours(owner.__module__):
                label = f"{owner.__name__}.forward"
                self._check_function(self._constant(owner, label), "forward", label)
        members = {
            slot.__name__: (partial(self._slot, at, slot), value_at(x, slot))
            for base in bases
            if not issubclass(base, Handle) or is_program(module_of(base))
            for slot in vars(base).values()
            if type(slot) is MemberDescriptorType and slot.__name__ != "__dict__"
        }
        if any("__dict__" in vars(base) for base in bases):
            if issubclass(kind, Model) or not is_ours(kind.__module__):
                self._step(self._namespace(at), len, self._steps[at].label, key=len)
            members |= {name: (partial(self._own, at, name), y) for name, y in vars(x).items()}
        unwatched = [base for base in bases if not is_program(module_of(base))]
        is_model, is_managed = issubclass(kind, Model), is_of_ours(x)
        has_library_code = not is_managed and any(
            "__init__" in vars(base) and base is not SimpleNamespace for base in unwatched
        )
        read = {name for base in unwatched for name in _names_in(base)} if is_model else set()
        read.discard("_non_persistent_buffers_set")
        empty = [name for name, (_, y) in members.items() if type(y) is Table and not y]
        if len(empty := [name for name in empty if name in read]) > 1:
            self._require_empty(at, empty)
            members = {name: member for name, member in members.items() if name not in empty}
        for name, (get, value) in members.items():
            if name in read:
                self._escape(get())
            elif is_managed and not is_model:
                if callable(value) and not name.startswith("__"):
                    self._escape(get())
                elif not name.startswith("__"):
                    self._offer(name, partial(self._unchanged, get, value), False)
            elif has_library_code:
                self._escape(get())
            else:
                self._offer(name, get, True)

    def _unchanged(self, get: Callable[[], int | None], before: Any) -> int | None:
        """An attribute of one of our objects, which `each_time` may have changed since `before`."""
        at = get()
        if at is not None and is_value(before) and self._objects[at] != before:
            self._unfit(at)
        return at

    def _open_items(self, at: int) -> None:
        x, label = self._objects[at], self._steps[at].label
        kind = type(x)
        if not issubclass(kind, _CONTAINERS[1:]):
            return
        base: Any = next(base for base in kind.__mro__ if base in _CONTAINERS)
        if base.__len__(x) > MAX_ITEMS:
            self._too_large(at)
        elif issubclass(kind, ParameterGroup):
            self._escape(self._item(at, "params", f"{label}['params']"))
        elif issubclass(kind, dict):
            view = self._step(at, base.keys, label)
            keys = self._step(view, tuple, label)
            for position in range(view, len(self._steps)):
                self._count_as(position, self._steps[view])
            self._escape(keys)
            for key in self._objects[keys]:
                self._escape(self._item(at, key, f"{label}[{key!r:.40}]"))
        elif issubclass(kind, (list, tuple)):
            self._step(at, len, label)
            for key in range(base.__len__(x)):
                self._escape(self._item(at, key, f"{label}[{key}]"))
        else:
            self._escape(self._step(at, tuple, label))

    def _require_pure(self, at: int, module: str, name: str) -> None:
        if not is_pure(module, name):
            self._unfit(at)
        elif is_reflective(module, name):
            self._reflect()

    def _unfit(self, at: int) -> None:
        self._refuse(
            f"it uses `{self._steps[at].label}`, whose state or effect a replay would miss; do "
            "that outside the function and pass what it needs, or draw from pw.random"
        )

    def _too_large(self, at: int) -> None:
        self._refuse(
            f"it reads `{self._steps[at].label}`, which is too large to check at each call; "
            "make it a tensor once, or pass the part that is needed"
        )


def _cache_entries(function: Any) -> tuple[Any, ...]:
    """The hashes of the keys of a `functools.cache`, and then their results.

    Only the garbage collector can list those. A bounded cache shows it a key, a result and a type
    for each entry, in the order of their use, and then its dict.
    """
    info, parts = function.cache_info(), gc.get_referents(function)[1:]
    count = 0 if info.maxsize is None else 3 * info.currsize
    table = parts[count]
    results = dict(zip(parts[:count:3], parts[1:count:3], strict=True)) if count else table
    return *map(hash, table), *map(results.get, table)


def _has_item(x: Any, key: Any) -> bool:
    if type(x) in (list, tuple):
        return type(key) is int and 0 <= key < len(x)
    return type(x) in (dict, OrderedDict, defaultdict) and key in x


def _is_closed(x: Any) -> bool:
    """Whether it is a module or a tensor of ours, whose attributes need no checks."""
    if issubclass(type(x), ModuleType):
        return is_ours(x.__name__)
    return issubclass(type(x), Handle) and is_ours(type(x).__module__)


def _takes_attributes(x: Any) -> bool:
    """Whether it is a tensor to which a program can add attributes, as it can in PyTorch."""
    return issubclass(type(x), Handle) and type(x).__dictoffset__ != 0


@cache
def _names_in(kind: type) -> frozenset[str]:
    """The attributes that the methods of one of our classes name."""
    functions = [getattr(member, "fget", member) for member in vars(kind).values()]
    codes = [x.__code__ for x in functions if type(x) is FunctionType]
    for code in codes:
        codes += [inner for inner in code.co_consts if type(inner) is CodeType]
    return frozenset(name for code in codes for name in code.co_names)
