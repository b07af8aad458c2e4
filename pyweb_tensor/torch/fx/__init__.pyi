from pyweb_tensor.torch.fx import (
    _symbolic_trace as _symbolic_trace,
    graph as graph,
    graph_module as graph_module,
    interpreter as interpreter,
    node as node,
    proxy as proxy,
    subgraph_rewriter as subgraph_rewriter,
)
from pyweb_tensor.torch.fx._leaves import wrap as wrap
from pyweb_tensor.torch.fx._symbolic_trace import Tracer as Tracer, symbolic_trace as symbolic_trace
from pyweb_tensor.torch.fx.graph import Graph as Graph
from pyweb_tensor.torch.fx.graph_module import GraphModule as GraphModule
from pyweb_tensor.torch.fx.interpreter import Interpreter as Interpreter
from pyweb_tensor.torch.fx.node import Node as Node, map_arg as map_arg
from pyweb_tensor.torch.fx.proxy import Proxy as Proxy
from pyweb_tensor.torch.fx.subgraph_rewriter import replace_pattern as replace_pattern
