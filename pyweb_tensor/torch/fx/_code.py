"""A graph as Python's source, and as text."""

import builtins
import json
import keyword
import math
import operator
import re
from collections.abc import Iterable
from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor.torch.fx._leaves import plain
from pyweb_tensor.torch.fx.node import Node, map_aggregate

ARITHMETIC = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "matmul": "@", "lshift": "<<", "rshift": ">>", "and_": "&", "or_": "|", "xor": "^",
}  # fmt: skip
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
UNARY = {"neg": "-", "pos": "+", "invert": "~"}
_GLOBALS = {"torch": torch, "math": math, "operator": operator}


class Names:
    """Gives out identifiers that hide no other."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*taken, *keyword.kwlist, *dir(builtins), *_GLOBALS, "self"}

    def fresh(self, wish: str) -> str:
        wish = wish[2:-2] if wish.startswith("__") and wish.endswith("__") else wish
        name = re.sub(r"^(?=\d|$)|\W+", "_", wish, flags=re.ASCII)
        base, count = re.sub(r"(?<=.)_\d+$", "", name), 0
        while name in self._taken:
            name = f"{base}_{(count := count + 1)}"
        self._taken.add(name)
        return name


def _path(value: Any) -> str | None:
    """The public name of a function or a constant, if it has one."""
    name = getattr(value, "__name__", None) or str(value).removeprefix("torch.")
    homes = {"torch.nn.functional.": torch.nn.functional, "": builtins}
    for prefix, home in ({f"{key}.": x for key, x in _GLOBALS.items()} | homes).items():
        if plain(getattr(home, name, None)) is value:
            return prefix + name
    return None


def _is_word(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def _attribute(owner: str, *names: str) -> str:
    for name in names:
        quoted = json.dumps(name, ensure_ascii=False)
        owner = f"{owner}.{name}" if _is_word(name) else f"getattr({owner}, {quoted})"
    return owner


class Source:
    """`src` defines `forward` when it is run among `globals`."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        nodes = list(nodes)
        self.globals: dict[str, Any] = dict(_GLOBALS)
        self._names = Names(text for x in nodes for text in (x.name, str(x.target)))
        last_users = {used: node for node in nodes for used in node.all_input_nodes}
        parameters, lines = ["self"], []
        for node in nodes:
            if node.op == "placeholder":
                name = node.target if _is_word(node.target) else node.name
                parameters.append(" = ".join([name, *map(self._value, node.args)]))
                lines += [f"{node} = {name}"] * (name != node.name)
            elif node.op == "output":
                lines.append(f"return {self._value(node.args[0])}")
            else:
                done = [x.name for x in node.all_input_nodes if last_users[x] is node]
                done += [node.name] * (not node.users)
                freeing = f";  {' = '.join(done)} = None" if done else ""
                lines.append(f"{node} = {self._expression(node)}{freeing}")
        body = "".join(f"{line}\n    " for line in lines or ["pass"])
        wrapped = dict.fromkeys(self._value(x.target) for x in nodes if x.meta.get("is_wrapped"))
        # They keep those functions whole when this code is traced in its turn.
        wraps = "\n".join(f'torch.fx._symbolic_trace.wrap("{name}")' for name in wrapped)
        self.src = f"\n{wraps}\n\ndef forward({', '.join(parameters)}):\n    {body}"

    def _value(self, x: Any) -> str:
        if isinstance(x, Node) or x is None or x is ... or type(x) in (bool, int, str):
            return repr(x)
        if type(x) is float and math.isfinite(x):
            return repr(x)
        if isinstance(x, dict):
            pairs = (f"{self._value(key)}: {self._value(each)}" for key, each in x.items())
            return "{" + ", ".join(pairs) + "}"
        if isinstance(x, slice):
            return f"slice({self._arguments((x.start, x.stop, x.step))})"
        if isinstance(x, list):
            return f"[{self._arguments(x)}]"
        if isinstance(x, tuple):
            maker = self._value(type(x)) if hasattr(x, "_fields") else ""
            return f"{maker}({self._arguments(x)}{',' * (len(x) == 1)})"
        name = _path(x) or next((key for key, known in self.globals.items() if known is x), None)
        if name is None:
            wish = f"{x.__module__}_{x.__name__}" if hasattr(x, "__code__") else "constant"
            self.globals[name := self._names.fresh(wish)] = x
        return name

    def _arguments(self, args: Iterable[Any], kwargs: Any = ()) -> str:
        named = (
            f"{key} = {self._value(x)}" if _is_word(key) else f"**{self._value({key: x})}"
            for key, x in dict(kwargs).items()
        )
        return ", ".join([*map(self._value, args), *named])

    def _operand(self, x: Any) -> str:
        return self._value(x) if isinstance(x, Node) else f"({self._value(x)})"

    def _expression(self, node: Node) -> str:
        target, args = node.target, node.args
        if node.op == "get_attr":
            return _attribute("self", *target.split("."))
        if node.op == "call_module":
            callee = _attribute("self", *target.split("."))
        elif node.op == "call_method":
            callee, args = _attribute(self._operand(args[0]), target), args[1:]
        elif target is getattr and len(args) == 2 and isinstance(args[1], str):
            return _attribute(self._operand(args[0]), args[1])
        else:
            callee = self._value(target)
            name = callee.removeprefix("operator.") if callee.startswith("operator.") else ""
            if name in UNARY:
                return UNARY[name] + self._operand(args[0])
            if name == "getitem":
                return f"{self._operand(args[0])}[{self._value(args[1])}]"
            if sign := (ARITHMETIC | COMPARISONS).get(name):
                left, right = map(self._value, args)
                left = f"({left})" if sign == "**" and left.startswith("-") else left
                return f"{left} {sign} {right}"
        return f"{callee}({self._arguments(args, node.kwargs)})"


class _Text(str):
    __slots__ = ()
    __repr__ = str.__str__


def describe(node: Node) -> str:
    """A node's line in the text of its graph."""
    if node.op == "output":
        return f"return {node.args[0]}"
    target = node.target if isinstance(node.target, str) else _path(node.target) or node.target
    line = f"%{node} : [num_users={len(node.users)}] = {node.op}[target={target}]"
    if not node.op.startswith("call"):
        return line
    args, kwargs = map_aggregate(
        (node.args, node.kwargs), lambda x: _Text(f"%{x}" if isinstance(x, Node) else x)
    )
    return f"{line}(args = {args}, kwargs = { {_Text(key): x for key, x in kwargs.items()} })"
