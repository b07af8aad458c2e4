"""Running hand-written WGSL on tensors."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import combinations, count
from math import isfinite, prod
from operator import index
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.api.manipulation import shares_memory
from pyweb_tensor._src.backends.base import Backend
from pyweb_tensor._src.backends.browser import is_js
from pyweb_tensor._src.backends.steps import Steps, run_async, run_blocking
from pyweb_tensor._src.backends.webgpu.backend import WebGpuBackend
from pyweb_tensor._src.graph.dtypes import complex64, float16, float32, int32, uint32
from pyweb_tensor._src.graph.errors import CannotBlockError, DTypeError, KernelError, ShapeError
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.node import Node, unary
from pyweb_tensor._src.graph.primitives.elementwise import KEPT
from pyweb_tensor._src.graph.primitives.routines import SHADER, Dispatch, refuse
from pyweb_tensor._src.graph.sizes import KIB, round_up
from pyweb_tensor._src.graph.storage import aliases_pinned
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.flush import backend_of
from pyweb_tensor._src.tensor.custom_calls import Direct, run_custom_call
from pyweb_tensor._src.tensor.handle import Handle, node_of, owner_of, root_of, to_node

UNIFORM, WRITABLE, READ_ONLY = "uniform", "storage", "read-only-storage"
MAX_CHECKED = 64
MAX_UNIFORM_BYTES = 64 * KIB
DTYPES = {"f32": float32, "f16": float16, "i32": int32, "u32": uint32}

# What a user's shader declares: its bindings, overrides and entry points.
# This reads declarations only, and leaves it to the device's compiler to judge the shader.


_ATTRIBUTES = r"((?:@\s*\w+\s*(?:\([^@;{}]*?\))?\s*)*)"
_VARIABLE = re.compile(_ATTRIBUTES + r"\b(var)\b\s*(?:<([^<>]*)>)?\s*(\w+)\s*:\s*([^;=]+)")
_OVERRIDE = re.compile(_ATTRIBUTES + r"\boverride\s+(\w+)")
_FUNCTION = re.compile(_ATTRIBUTES + r"\bfn\s+(\w+)")
_MEMBER = re.compile(_ATTRIBUTES + r"\w+\s*:(.+?)(?:,\s*(?=@|\w+\s*:|$)|$)", re.DOTALL)
_COMMENT = re.compile(r"//.*|/\*")
_NESTING = re.compile(r"/\*|\*/")
_SUFFIXES = {"f": "f32", "h": "f16", "i": "i32", "u": "u32"}


class Layout(NamedTuple):
    size: int  # The fewest bytes that a value takes; too few if the type is not understood.
    alignment: int
    scalars: frozenset[str]


class Binding(NamedTuple):
    name: str
    group: int | None  # None if it is an expression, as for `number`.
    number: int | None
    kind: str  # Empty for a texture or a sampler.
    layout: Layout
    position: int  # Of its `var` in the source.


class Reflection:
    def __init__(self, source: str) -> None:
        text = _without_comments(source)
        self._structs = dict(re.findall(r"\bstruct\s+(\w+)\s*\{([^{}]*)\}", text))
        text = _without_bodies(text)
        self._names = dict(re.findall(r"\b(?:alias|const)\s+(\w+)[^=;]*=([^;]+);", text))
        self._layouts: dict[str, Layout] = {}
        self.entries = [
            name for marks, name in _FUNCTION.findall(text) if re.search(r"@\s*compute\b", marks)
        ]
        self.overrides: dict[str, str] = {}  # The key that WebGPU wants, by name and by id.
        for marks, name in _OVERRIDE.findall(text):
            number = self._attribute(marks, "id")
            key = name if number is None else str(number)
            self.overrides |= {name: key, key: key}
        found = [self._binding(var) for var in _VARIABLE.finditer(text) if "binding" in var[1]]
        self.bindings = sorted(found, key=lambda binding: binding.number or 0)

    def _binding(self, variable: re.Match[str]) -> Binding:
        marks, _, space, name, type_ = variable.groups("")
        kind = WRITABLE if "read_write" in space else READ_ONLY
        if "storage" not in space:
            kind = UNIFORM if "uniform" in space else ""
        group, number = self._attribute(marks, "group"), self._attribute(marks, "binding")
        return Binding(name, group, number, kind, self._layout(type_), variable.start(2))

    def _attribute(self, marks: str, name: str) -> int | None:
        found = re.search(rf"@\s*{name}\s*\(([^@]*?),?\s*\)\s*(?:@|$)", marks)
        return self._integer(found[1]) if found else None

    def _integer(self, text: str) -> int | None:
        """A literal, or a constant that is one."""
        literal = self._names.get(text.strip(), text).strip()
        found = re.fullmatch(r"(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+)[iu]?", literal)
        return int(found[1], 0) if found else None

    def _layout(self, type_: str) -> Layout:
        type_ = "".join(type_.split())
        if type_ not in self._layouts:
            self._layouts[type_] = Layout(0, 1, frozenset())  # For a type that contains itself.
            self._layouts[type_] = self._work_out(type_) or self._layouts[type_]
        return self._layouts[type_]

    def _work_out(self, type_: str) -> Layout | None:
        if type_ in self._structs:
            return self._struct(self._structs[type_].strip())
        if type_ in self._names:
            return self._layout(self._names[type_])
        if found := re.fullmatch(r"(?:atomic<)?([fiu](32|16))>?", type_):
            return Layout(int(found[2]) // 8, int(found[2]) // 8, frozenset([found[1]]))
        if found := re.fullmatch(r"(?:vec|mat([2-4])x)([2-4])(?:([fhiu])|<(\w+)>)", type_):
            size, _, scalars = self._layout(found[4] or _SUFFIXES[found[3]])
            alignment = max(size * round_up(int(found[2]), 2), 1)
            size = int(found[1]) * alignment if found[1] else int(found[2]) * size
            return Layout(size, alignment, scalars)
        if found := re.fullmatch(r"array<(\w+(?:<.*>)?)(?:,([^<>]*?))?,?>", type_):
            size, alignment, scalars = self._layout(found[1])
            count = self._integer(found[2] or "1") or 1
            return Layout(count * round_up(size, alignment), alignment, scalars)
        return None

    def _struct(self, body: str) -> Layout:
        end, widest, scalars = 0, 1, frozenset[str]()
        for marks, type_ in _MEMBER.findall(body):
            member = self._layout(type_)
            alignment = self._attribute(marks, "align") or member.alignment
            end = round_up(end, alignment) + (self._attribute(marks, "size") or member.size)
            widest, scalars = max(widest, alignment), scalars | member.scalars
        return Layout(round_up(end, widest), widest, scalars)


def _without_comments(source: str) -> str:
    """Every position stays what it was. Block comments nest."""
    parts: list[str] = []
    done = 0
    while opening := _COMMENT.search(source, done):
        end, depth = opening.end(), int(opening[0] == "/*")
        while depth and (mark := _NESTING.search(source, end)):
            end, depth = mark.end(), depth + (1 if mark[0] == "/*" else -1)
        parts += source[done : opening.start()], " " * (end - opening.start())
        done = end
    return "".join(parts) + source[done:]


def _without_bodies(text: str) -> str:
    parts, depth = [], 0
    for part in re.split(r"([{}])", text):
        depth += (part == "{") - (part == "}")
        parts.append(" " * len(part) if depth else part)
    return "".join(parts)


# Checking a user's WGSL and its arguments, before the device can reject them without a word.


class Shader:
    """A compute shader from `pw.wgsl`. Call it to run it."""

    def __init__(self, source: str, entry: str, constants: dict[str, float]) -> None:
        self._source, self._entry, self._constants = source, entry, constants
        self._declared = declared = Reflection(source)
        self._bindings = bindings = declared.bindings
        self._signature = f"{entry}({', '.join(binding.name for binding in bindings)})"
        self._written = [at for at, binding in enumerate(bindings) if binding.kind == WRITABLE]
        self._read = [at for at in range(len(bindings)) if at not in self._written]
        self._compiled_on: Backend | None = None
        self._interface = ""
        self._checked: dict[Any, Direct] = {}  # By `_key`, the calls that have passed the checks.

    def __call__(self, *tensors: Any, workgroups: int | Sequence[int]) -> None:
        """Run the shader, changing the tensors at `read_write` bindings in place.

        Args:
            tensors: One for each binding of group 0, by rising binding number. A binding that is
                only read also takes a NumPy array, a list or a number.
            workgroups: How many to dispatch, along one to three axes.
        """
        key = _key(tensors, workgroups)
        direct = self._checked.get(key)
        if direct and direct.run(tensors, self._written, self._read, []):
            return
        dispatch = self._run_lazily(tensors, workgroups)
        if key and dispatch:
            if len(self._checked) >= MAX_CHECKED:
                self._checked.clear()
            self._checked[key] = direct or Direct(SHADER, dispatch)
            backlog.start([tensors[at]._node for at in self._written])

    async def compile_async(self) -> None:
        """Raise `KernelError` if the shader does not compile on the default device.

        The first call does the same wherever Python can block.
        """
        await run_async(self._compile(None))

    def __repr__(self) -> str:
        return f"<Shader {self._signature}>"

    def _compile(self, backend: Backend | None) -> Steps[None]:
        backend = backend or (yield from devices.open_default())
        if not isinstance(backend, WebGpuBackend):
            refuse()
        fault = self._fault()
        self._interface = self._describe(is_whole=fault is None)
        try:
            message, line, column = yield backend.driver.check(self._interface)
        except CannotBlockError:
            if fault:
                raise fault from None
            raise
        # A typo can look like any other fault, so the compiler's word on the text comes first.
        if line or (message and not fault):
            raise self._error(message, line, column)
        if fault:
            raise fault
        self._compiled_on = backend

    def _run_lazily(self, arguments: Sequence[Any], workgroups: Any) -> Dispatch | None:
        placed = [owner_of(x)._node for x in arguments if isinstance(x, Handle)]
        backend = backend_of(placed) or run_blocking(devices.open_default())
        del placed  # They would count as held, and be copied.
        if backend is not self._compiled_on:
            with suppress(CannotBlockError):  # An error then shows at the next read.
                run_blocking(self._compile(backend))
            self._compiled_on = backend
        if len(arguments) != len(self._bindings):
            raise TypeError(
                f"wgsl: {self._signature} has {len(self._bindings)} bindings, got "
                f"{len(arguments)} tensors; pass one for each, used or not, by binding number"
            )
        grid = _grid(workgroups, backend.limits["maxComputeWorkgroupsPerDimension"])
        written = [_target(self._bindings[at], arguments[at]) for at in self._written]
        if len(written) > 1:
            self._check_overlap(arguments)
        if 0 in grid:
            return None
        read = [_bound(self._bindings[at], arguments[at]) for at in self._read]
        for at, target in zip(self._written, written, strict=True):
            _bound(self._bindings[at], target)
        dispatch = Dispatch(self._entry, self._source, self._interface, grid)
        run_custom_call(SHADER, dispatch, written, read)
        return dispatch

    def _describe(self, is_whole: bool) -> str:
        """The shader's interface, or only enough of one to have its text judged."""
        bindings = [self._bindings[at] for at in self._written + self._read if is_whole]
        taken = {binding.number for binding in bindings}
        spare = next(number for number in count() if number not in taken)
        keys, constants = self._declared.overrides, self._constants if is_whole else {}
        definition = {
            "code": self._source,
            "entryPoint": self._entry,
            "constants": {keys[name]: value for name, value in constants.items()},
            "bindings": [(spare, UNIFORM), *((b.number, b.kind) for b in bindings)],
        }
        return json.dumps(definition)

    def _fault(self) -> KernelError | None:
        """What keeps even valid WGSL from running here."""
        entries, overrides = self._declared.entries, self._declared.overrides
        if self._entry not in entries:
            return self._error(f"no @compute function is named {self._entry!r}; it has {entries}")
        for name, value in self._constants.items():
            if name not in overrides:
                return self._error(f"no override is named {name!r}; it has {[*overrides]}")
            if not isfinite(value):
                return self._error(f"the constant {name!r} has to be finite, got {value}")
        numbers = [binding.number for binding in self._bindings]
        for name, group, number, kind, _, position in self._bindings:
            if group != 0 or number is None or not kind or numbers.count(number) > 1:
                before = self._source[:position].split("\n")
                return self._error(
                    f"cannot bind a tensor to {name}; declare a storage or uniform buffer in "
                    "@group(0), with a literal @binding number of its own",
                    len(before),
                    len(before[-1]) + 1,
                )
        if not self._written:
            return self._error("the shader has no result; declare a var<storage, read_write>")
        return None

    def _error(self, message: str, line: int = 0, column: int = 0) -> KernelError:
        lines = self._source.split("\n")
        if not 0 < line <= len(lines):
            return KernelError(f"wgsl: {message}")
        text = f"wgsl: line {line}, column {column}: {message}"
        return KernelError(text, line, column, lines[line - 1].rstrip())

    def _check_overlap(self, arguments: Sequence[Any]) -> None:
        for first, second in combinations(self._written, 2):
            a, b = arguments[first], arguments[second]
            if root_of(a) is root_of(b) and shares_memory(a, b):
                raise ValueError(
                    f"wgsl: {self._bindings[first].name} and {self._bindings[second].name} are "
                    "both read_write, and their tensors overlap; pass a .copy() for one"
                )


def _key(arguments: Sequence[Any], workgroups: Any) -> Any:
    """All that the checks depend on, for a call on distinct whole tensors. None for any other."""
    if is_recording() or len(set(map(id, arguments))) < len(arguments):
        return None
    key = [*workgroups] if type(workgroups) is tuple else [workgroups]
    if not all(type(count) is int for count in key):
        return None
    for x in arguments:
        if not isinstance(x, Handle) or x._base is not None:
            return None
        key += x._node.shape, x._node.dtype, x._node.device
    return tuple(key)


def _grid(workgroups: Any, limit: int) -> tuple[int, ...]:
    sizes = workgroups if isinstance(workgroups, (tuple, list)) else (workgroups,)
    try:
        grid = tuple(map(index, sizes))
    except TypeError:
        raise TypeError(f"wgsl: workgroups has to be 1 to 3 integers, got {workgroups!r}") from None
    if not 1 <= len(grid) <= 3 or min(grid) < 0 or max(grid) > limit:
        raise ValueError(
            f"wgsl: workgroups has to be 1 to 3 integers from 0 to {limit}, got {workgroups!r}; "
            "spread a larger count over two axes"
        )
    return (*grid, 1, 1)[:3]


def _target(binding: Binding, x: Any) -> Handle:
    """The tensor to write to: for a reshaped one its owner, which needs no copy."""
    if not isinstance(x, Handle):
        raise TypeError(
            f"wgsl: {binding.name} is read_write, so it needs a tensor, got a {type(x).__name__}; "
            "use pw.tensor, or declare it var<storage, read>"
        )
    return _whole(x)


def _whole(x: Handle) -> Handle:
    base = x._base
    if base is None or type(x._view) is not View or root_of(x) is not base:
        return x
    return base if x._view.is_dense and prod(x._view.shape) == base._node.size else x


def _bound(binding: Binding, x: Any) -> Node:
    """An argument's value, if it suits the binding. `u32` takes the bits of any dtype."""
    name, (least, _, scalars) = binding.name, binding.layout
    wanted = DTYPES[min(scalars)] if len(scalars) == 1 else None
    if isinstance(x, Handle):
        value = node_of(_whole(x))
    else:
        value = to_node(x, None if isinstance(x, np.ndarray) or is_js(x) else wanted)
    dtype = value.dtype
    if wanted is None:
        suits = dtype.itemsize <= 4 or "u32" in scalars or dtype is complex64
    else:
        suits = wanted in (dtype, uint32) or (wanted is float32 and dtype is complex64)
    if not suits:
        raise DTypeError(
            f"wgsl: {name} holds {' and '.join(sorted(scalars))}, got a tensor of {dtype}; convert "
            "it with .astype(), or declare u32 to see its bits"
        )
    if round_up(value.nbytes, 4) < max(least, 1):
        raise ShapeError(
            f"wgsl: {name} needs at least {least} bytes, padding included, got {value.nbytes} in "
            f"a tensor of shape {value.shape}"
        )
    if binding.kind == UNIFORM and value.nbytes > MAX_UNIFORM_BYTES:
        raise ShapeError(
            f"wgsl: the uniform {name} takes at most {MAX_UNIFORM_BYTES} bytes, got "
            f"{value.nbytes}; declare it var<storage, read>"
        )
    if binding.kind == UNIFORM and (aliases_pinned(value) or is_recording()):
        return unary(KEPT, value)  # A foreign buffer may lack the usage.
    return value


def wgsl(
    source: str, entry: str = "main", constants: Mapping[str | int, float] | None = None
) -> Shader:
    """A WGSL compute shader, to call on tensors. The same arguments give the same `Shader`.

    Args:
        source: The shader. Its bindings are storage or uniform buffers in group 0.
        entry: The name of its `@compute` function.
        constants: Values for its `override` declarations, by name or by id.
    """
    if not isinstance(source, str) or not isinstance(entry, str):
        found = f"{type(source).__name__} and {type(entry).__name__}"
        raise TypeError(f"wgsl: source and entry have to be strings, got {found}")
    values = []
    for name, value in (constants or {}).items():
        if not hasattr(value, "__float__"):
            raise TypeError(f"wgsl: the constant {name!r} has to be a number, got {value!r}")
        values.append((str(name), float(value)))
    return _cached(source, entry, tuple(sorted(values)))


@lru_cache(maxsize=256)
def _cached(source: str, entry: str, constants: tuple[tuple[str, float], ...]) -> Shader:
    return Shader(source, entry, dict(constants))
