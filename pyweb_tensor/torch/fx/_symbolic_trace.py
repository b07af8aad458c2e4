"""Running a module's Python on proxies."""

import inspect
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

from pyweb_tensor.torch import Tensor, nn
from pyweb_tensor.torch.fx._leaves import recorded_leaves, wrap as wrap
from pyweb_tensor.torch.fx.graph import Graph
from pyweb_tensor.torch.fx.graph_module import GraphModule
from pyweb_tensor.torch.fx.proxy import TraceError, TracerBase


def _expect(given: Any, traced: Any) -> None:
    if given is not traced and given != traced:
        raise AssertionError(f"this was traced for {traced!r}, and got {given!r}; trace it again")


class Tracer(TracerBase):
    """Override its methods to change what a trace records."""

    graph: Graph
    root: Any

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        """Whether a call of it is one node, as for the layers of `torch.nn` but `Sequential`."""
        is_layer = type(m).__module__.startswith(nn.__name__)
        return is_layer and not isinstance(m, nn.Sequential)

    def path_of_module(self, mod: nn.Module) -> str:
        """Its dotted path from the root."""
        if id(mod) not in self._paths:
            raise NameError(f"this {type(mod).__name__} is no submodule; make it in __init__")
        return self._paths[id(mod)]

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Record a call of a leaf, or trace through any other module."""
        path = self.path_of_module(m)
        if self.is_leaf_module(m, path):
            return self.create_proxy("call_module", path, args, kwargs)
        return forward(*args, **kwargs)

    def _argument(self, x: Any) -> Any:
        if not isinstance(x, (Tensor, nn.Module)):
            return super()._argument(x)
        if id(x) not in self._paths:
            names = (f"_tensor_constant{at}" for at in range(len(vars(self.root)) + 1))
            self._paths[id(x)] = name = next(n for n in names if not hasattr(self.root, n))
            setattr(self.root, name, x)
        return self.create_node("get_attr", self._paths[id(x)], (), {})

    def _inputs(self, function: Any, concrete_args: dict[str, Any]) -> inspect.BoundArguments:
        signature = inspect.signature(function)
        bound = signature.bind_partial()
        if unknown := concrete_args.keys() - signature.parameters.keys():
            raise TypeError(f"trace: concrete_args names {sorted(unknown)}, which it does not take")
        for name, each in signature.parameters.items():
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                raise TraceError(f"trace: cannot tell what {each} holds; name each argument")
            default = () if each.default is each.empty else (each.default,)
            bound.arguments[name] = self.create_proxy("placeholder", name, default, {})
        for name, value in concrete_args.items():
            self.create_proxy("call_function", _expect, (bound.arguments[name], value), {})
            bound.arguments[name] = value
        return bound

    def trace(self, root: Any, concrete_args: dict[str, Any] | None = None) -> Graph:
        """The graph of a module or a function, with the arguments in `concrete_args` fixed."""
        is_module = isinstance(root, nn.Module)
        self.root, function = (root, root.forward) if is_module else (nn.Module(), root)
        self.graph = Graph()
        members = self.root.named_modules(), self.root.named_parameters(), self.root.named_buffers()
        self._paths: dict[int, str] = {id(x): path for path, x in chain(*members)}
        call, look_up = nn.Module.__call__, nn.Module.__getattr__
        parameters: dict[int, Any] = {}

        def traced_call(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            patches.imports_of(module.forward)
            return self.call_module(module, partial(call, module), args, kwargs)

        def traced_look_up(module: nn.Module, name: str) -> Any:
            found = look_up(module, name)
            if not isinstance(found, nn.Parameter) or id(found) not in self._paths:
                return found
            if id(found) not in parameters:
                parameters[id(found)] = self.proxy(self._argument(found))
            return parameters[id(found)]

        inputs = self._inputs(function, concrete_args or {})
        with recorded_leaves() as patches:
            patches.imports_of(function)
            patches.method(nn.Module, "__call__", traced_call)
            patches.method(nn.Module, "__getattr__", traced_look_up)
            result = self.create_arg(function(*inputs.args, **inputs.kwargs))
        self.create_node("output", "output", (result,), {})
        return self.graph


def symbolic_trace(root: Any, concrete_args: dict[str, Any] | None = None) -> GraphModule:
    """A module that does what `root` does, by way of a graph, and shares its parameters."""
    tracer = Tracer()
    graph = tracer.trace(root, concrete_args)
    return GraphModule(tracer.root, graph, getattr(root, "__name__", type(root).__name__))
