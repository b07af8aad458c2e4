"""Running a `Graph` on a whole batch of samples at once. This is only about values."""

from pyweb_tensor._src.graph.batching.control import CONTROL_RULES
from pyweb_tensor._src.graph.batching.evaluation import batch, evaluate, rule_for
from pyweb_tensor._src.graph.batching.rules import RULES, Batched, stacked

__all__ = ["Batched", "batch", "evaluate", "rule_for", "stacked"]

RULES.update(CONTROL_RULES.items())  # They call `batch`, so it cannot import them.
