"""A softmax over many classes that spends fewer weights on the rare ones."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from pyweb_tensor import torch
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn import functional as F
from pyweb_tensor.torch.nn.modules.container import ModuleList, Sequential
from pyweb_tensor.torch.nn.modules.linear import Linear
from pyweb_tensor.torch.nn.modules.module import Module


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """`head` scores the common classes and each cluster of others, and `tail` those within one."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if not cutoffs or any(a >= b for a, b in pairwise([0, *cutoffs, n_classes])):
            raise ValueError(f"cutoffs have to rise between 1 and {n_classes - 1}, got {cutoffs}")
        self.in_features, self.n_classes = in_features, n_classes
        self.cutoffs, self.div_value, self.head_bias = [*cutoffs, n_classes], div_value, head_bias
        self.shortlist_size, self.n_clusters = cutoffs[0], len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (start, end) in enumerate(pairwise(self.cutoffs), 1):
            widths = in_features, int(in_features // div_value**depth), end - start
            layers = (Linear(a, b, False, device, dtype) for a, b in pairwise(widths))
            self.tail.append(Sequential(*layers))

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def log_prob(self, input: Tensor) -> Any:
        """The log-probability of every class."""
        head = F.log_softmax(self.head(input), -1)
        clusters = enumerate(self.tail, self.shortlist_size)
        tails = [F.log_softmax(tail(input), -1) + head[..., at, None] for at, tail in clusters]
        return torch.cat([head[..., : self.shortlist_size], *tails], -1)

    def predict(self, input: Tensor) -> Any:
        """The likeliest class."""
        return self.log_prob(input).argmax(-1)

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        if target_.ndim > 1 or input_.shape[:-1] != target_.shape:
            shapes = f"input {input_.shape} and target {target_.shape}"
            raise ShapeError(f"AdaptiveLogSoftmaxWithLoss: {shapes} do not match")
        output: Any = -F.nll_loss(self.log_prob(input_), target_, reduction="none")
        return _ASMoutput(output, -output.mean())
