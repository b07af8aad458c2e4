"""Running a graph one node at a time."""

from functools import partial
from operator import attrgetter
from typing import Any

from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch.fx.node import Node, map_arg


class Interpreter:
    """Override `run_node`, or the method for one kind of node, to watch or change a run."""

    def __init__(self, module: Any, garbage_collect_values: bool = True, graph: Any = None) -> None:
        self.module, self.graph = module, module.graph if graph is None else graph
        self.garbage_collect_values = garbage_collect_values
        self.submodules = dict(module.named_modules())
        self.env: dict[Node, Any] = {}

    def run(self, *args: Any, initial_env: dict[Node, Any] | None = None) -> Any:
        """The graph's result. Nodes in `initial_env` have their values already."""
        self.env, self.args_iter = dict(initial_env or {}), iter(args)
        last_users = {used: node for node in self.graph.nodes for used in node.all_input_nodes}
        for node in self.graph.nodes:
            if node not in self.env:
                self.env[node] = self.run_node(node)
            if node.op == "output":
                return self.env[node]
            for used in node.all_input_nodes if self.garbage_collect_values else ():
                if last_users[used] is node:
                    del self.env[used]
        return None

    def run_node(self, n: Node) -> Any:
        """The value of one node."""
        return getattr(self, n.op)(n.target, *self.fetch_args_kwargs_from_env(n))

    def fetch_args_kwargs_from_env(self, n: Node) -> Any:
        """The values of a node's arguments."""
        return map_arg((n.args, n.kwargs), self.env.__getitem__)

    def fetch_attr(self, target: str) -> Any:
        """What the module has at a dotted path."""
        return attrgetter(target)(self.module)

    def placeholder(self, target: Any, args: Any, kwargs: Any) -> Any:
        """The next input, or else its default."""
        for given in self.args_iter:
            return given
        if not args:
            raise RuntimeError(f"run: no value was given for {target}")
        return args[0]

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        """Read an attribute."""
        return self.fetch_attr(target)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        """Call a function."""
        return target(*args, **kwargs)

    def call_method(self, target: Any, args: Any, kwargs: Any) -> Any:
        """Call a method of the first argument."""
        return getattr(args[0], target)(*args[1:], **kwargs)

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        """Call a submodule."""
        return self.fetch_attr(target)(*args, **kwargs)

    def output(self, target: Any, args: Any, kwargs: Any) -> Any:
        """Give the result."""
        return args[0]


__getattr__ = partial(missing, "torch.fx.interpreter")
