"""Running a `Graph` on a whole batch of samples at once. This is only about values."""

from pyweb_tensor._src.graph.batching.evaluation import batch, batch_all, rule_for, totals
from pyweb_tensor._src.graph.batching.rules import Batched, stacked

__all__ = ["Batched", "batch", "batch_all", "rule_for", "stacked", "totals"]
