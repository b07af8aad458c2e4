"""A module whose `forward` is written from a graph."""

from functools import partial
from operator import attrgetter
from types import MethodType
from typing import Any

from pyweb_tensor.torch import Tensor, nn
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch.fx._code import Source
from pyweb_tensor.torch.fx.graph import Graph


class GraphModule(nn.Module):
    """It shares the parts of `root`, a module or a dict by dotted paths, that the graph names."""

    def __init__(self, root: Any, graph: Graph, class_name: str = "GraphModule") -> None:
        super().__init__()
        self._class_name, self.training = class_name, getattr(root, "training", True)
        for path in [x.target for x in graph.nodes if x.op in ("get_attr", "call_module")]:
            self._place(path, root[path] if isinstance(root, dict) else attrgetter(path)(root))
        self.graph = graph

    def _place(self, path: str, value: Any) -> None:
        *parents, name = path.split(".")
        owner: Any = self
        for parent in parents:
            if not hasattr(owner, parent):
                setattr(owner, parent, nn.Module())
            owner = getattr(owner, parent)
        if getattr(owner, name, None) is value:
            return
        if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            owner.register_buffer(name, value)
        else:
            setattr(owner, name, value)

    def add_submodule(self, target: str, m: nn.Module) -> bool:
        """Put a module at a dotted path, making its parents if need be."""
        self._place(target, m)
        return True

    @property
    def graph(self) -> Graph:
        """After a change to it, call `recompile`."""
        return self._graph

    @graph.setter
    def graph(self, graph: Graph) -> None:
        self._graph = graph
        self.recompile()

    def recompile(self) -> None:
        """Write `code` and `forward` from the graph as it is now."""
        source = Source(self._graph.nodes)
        exec(compile(source.src, f"<{self._class_name}>", "exec"), source.globals)
        self.code, self._function = source.src, source.globals["forward"]

    @property
    def forward(self) -> Any:  # type: ignore[override]
        return MethodType(self._function, self)

    def _get_name(self) -> str:
        return self._class_name

    def __str__(self) -> str:
        return f"{self!r}\n{self.code}"


__getattr__ = partial(missing, "torch.fx.graph_module")
