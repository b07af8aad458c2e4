"""A list of nodes, and the ways to edit it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from functools import partial
from typing import Any

from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch.fx._code import Names, describe
from pyweb_tensor.torch.fx._leaves import plain, recorded_leaves
from pyweb_tensor.torch.fx.node import Node, Target, map_arg

OPS = ("placeholder", "get_attr", "call_function", "call_method", "call_module", "output")


class _Nodes:
    """A live view, so that a loop may insert and erase as it goes."""

    def __init__(self, root: Node, link: str = "next") -> None:
        self._root, self._link = root, link

    def __iter__(self) -> Iterator[Node]:
        node = self._root
        while (node := getattr(node, self._link)) is not self._root:
            if not node._erased:
                yield node

    def __reversed__(self) -> Iterator[Node]:
        return iter(_Nodes(self._root, "prev"))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Graph:
    """The steps of a function, in order."""

    def __init__(self) -> None:
        self._root, self._names = Node(self, "", "root", ""), Names()
        self._insert = self._root.prepend
        self.nodes = _Nodes(self._root)

    def create_node(
        self,
        op: str,
        target: Target,
        args: Any = None,
        kwargs: Any = None,
        name: str | None = None,
        type_expr: Any = None,
    ) -> Node:
        """Add a node at the place of insertion, which at first is the end."""
        if op not in OPS:
            raise ValueError(f"create_node: op is one of {OPS}, not {op!r}")
        target = plain(target)
        name = name or (target if isinstance(target, str) else getattr(target, "__name__", "call"))
        node = Node(self, self._names.fresh(name), op, target, args or (), kwargs)
        node.type = type_expr
        self._insert(node)
        return node

    def placeholder(self, name: str, type_expr: Any = None) -> Node:
        """Add an input."""
        return self.create_node("placeholder", name, type_expr=type_expr)

    def get_attr(self, qualified_name: str) -> Node:
        """Add a read of the module's attribute at a dotted path."""
        return self.create_node("get_attr", qualified_name)

    def call_function(self, the_function: Target, args: Any = None, kwargs: Any = None) -> Node:
        """Add a call of a function."""
        return self.create_node("call_function", the_function, args, kwargs)

    def call_method(self, method_name: str, args: Any = None, kwargs: Any = None) -> Node:
        """Add a call of a method of the first argument."""
        return self.create_node("call_method", method_name, args, kwargs)

    def call_module(self, module_name: str, args: Any = None, kwargs: Any = None) -> Node:
        """Add a call of the submodule at a dotted path."""
        return self.create_node("call_module", module_name, args, kwargs)

    def output(self, result: Any) -> Node:
        """Add the return."""
        return self.create_node("output", "output", (result,))

    def node_copy(self, node: Node, arg_transform: Callable[[Node], Any] = lambda x: x) -> Node:
        """Add a copy of a node, whose inputs `arg_transform` finds in this graph."""
        args, kwargs = map_arg((node.args, node.kwargs), arg_transform)
        made = self.create_node(node.op, node.target, args, kwargs, node.name, node.type)
        made.meta = copy(node.meta)
        return made

    def graph_copy(self, g: "Graph", val_map: dict[Node, Any]) -> Any:
        """Add the nodes of `g` that `val_map` lacks, and return what stands for its result."""
        for node in g.nodes:
            if node.op == "output":
                return map_arg(node.args[0], val_map.__getitem__)
            if node not in val_map:
                val_map[node] = self.node_copy(node, val_map.__getitem__)
        return None

    def __deepcopy__(self, memo: Any) -> "Graph":
        twin = Graph()
        twin.output(twin.graph_copy(self, {}))
        return twin

    def erase_node(self, to_erase: Node) -> None:
        """Remove a node that nothing uses."""
        if to_erase.users:
            raise RuntimeError(f"erase_node: {to_erase} is still used by {[*to_erase.users]}")
        if not to_erase._erased:
            to_erase._take((), {})
            to_erase._unlink()
            to_erase._erased = True

    @contextmanager
    def _inserting(self, insert: Any) -> Iterator[None]:
        before, self._insert = self._insert, insert
        try:
            with recorded_leaves():
                yield
        finally:
            self._insert = before

    def inserting_before(self, n: Node | None = None) -> AbstractContextManager[None]:
        """A `with` block whose new nodes each go just before `n`, or else first."""
        return self._inserting(self._root.append if n is None else n.prepend)

    def inserting_after(self, n: Node | None = None) -> AbstractContextManager[None]:
        """A `with` block whose new nodes each go just after `n`, or else last."""
        return self._inserting(self._root.prepend if n is None else n.append)

    def lint(self) -> None:
        """Raise if a node uses one that is not before it in this graph."""
        seen: set[Node] = set()
        for node in self.nodes:
            if late := [x for x in node.all_input_nodes if x not in seen]:
                raise RuntimeError(
                    f"lint: {node} uses {late}, which this graph has not yet defined"
                )
            seen.add(node)

    def print_tabular(self) -> None:
        """Print a row for each node."""
        rows = [("opcode", "name", "target", "args", "kwargs")]
        rows += [(x.op, x.name, str(x.target), str(x.args), str(x.kwargs)) for x in self.nodes]
        widths = [max(len(top) + 2, *map(len, rest), 0) for top, *rest in zip(*rows, strict=True)]
        for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
            print("  ".join(map(str.ljust, row, widths)).rstrip())

    def __str__(self) -> str:
        return "\n    ".join(["graph():", *map(describe, self.nodes)])


__getattr__ = partial(missing, "torch.fx.graph")
