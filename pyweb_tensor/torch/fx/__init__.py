"""Tracing a module's Python into a graph that a program can inspect, change and run.

It is apart from the engine's own graph, and makes nothing faster; `torch.compile` does that.
"""

from pyweb_tensor.torch._names import list_lazily

list_lazily(__name__)
