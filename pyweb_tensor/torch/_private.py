"""Names that PyTorch keeps private, and that models in transformers and timm use anyway."""

from collections.abc import Callable
from typing import Any

from pyweb_tensor import torch
from pyweb_tensor.torch._names import refused, submodule
from pyweb_tensor.torch._settings import _check
from pyweb_tensor.torch.utils._pytree import tree_leaves, tree_map


def associative_scan(
    combine_fn: Callable[[Any, Any], Any],
    xs: Any,
    dim: int,
    reverse: bool = False,
    combine_mode: str = "pointwise",
) -> Any:
    """Every running combination of a tree of tensors, by steps that double their reach."""
    combine = combine_fn if combine_mode == "pointwise" else torch.vmap(combine_fn)
    done = tree_map(lambda x: (x.flip(dim) if reverse else x).movedim(dim, 0), xs)
    length = len(tree_leaves(done)[0])

    def part(span: slice) -> Any:
        return tree_map(lambda x: x[span], done)

    for reach in (2**power for power in range(max(length - 1, 0).bit_length())):
        later = combine(part(slice(-reach)), part(slice(reach, None)))
        done = tree_map(lambda *pieces: torch.cat(pieces), part(slice(reach)), later)
    return tree_map(lambda x: (x.flip(0) if reverse else x).movedim(0, dim), done)


def _softmax_backward_data(grad_output: Any, output: Any, dim: int, input_dtype: Any) -> Any:
    """The gradient of a softmax's input, from its result."""
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).to(input_dtype)


_assert_async = _check
_higher_order_ops = submodule(__package__, "_higher_order_ops", associative_scan=associative_scan)
submodule(_higher_order_ops.__name__, "associative_scan", associative_scan=associative_scan)
_C = submodule(
    __package__,
    "_C",
    Graph=refused("torch._C.Graph", "export to ONNX from PyTorch itself"),
    Value=refused("torch._C.Value", "export to ONNX from PyTorch itself"),
)
