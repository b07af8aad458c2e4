"""Running a `Graph` on a whole batch of samples at once. This is only about values."""

from pyweb_tensor._src.graph.batching.evaluation import batch, evaluate, rule_for
from pyweb_tensor._src.graph.batching.rules import Batched, stacked

__all__ = ["Batched", "batch", "evaluate", "rule_for", "stacked"]
