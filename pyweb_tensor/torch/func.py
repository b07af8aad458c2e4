"""PyTorch's transforms of functions, on those of `pw`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.pytree import map_leaves
from pyweb_tensor._src.tensor.dialects import placed_like, recast
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._tensors import Tensor

__all__ = [
    "functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "linearize",
    "stack_module_state", "vjp", "vmap",
]  # fmt: skip

Function = Callable[..., Any]
Positions = int | Sequence[int]


def vmap(
    func: Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Function:
    """`pw.vmap`, but keyword arguments are shared. Each sample gets random draws of its own."""
    if randomness not in ("error", "different"):
        raise NotImplementedError(f"vmap: randomness={randomness!r}; draw outside the function")

    @wraps(func)
    def mapped(*args: Any, **options: Any) -> Any:
        return placed_like(pw.vmap(partial(func, **options), in_dims, out_dims)(*args), args)

    return mapped


def grad(func: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """The gradient of a function that returns one number."""
    return pw.grad(func, argnums, has_aux)


def grad_and_value(func: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """The same as `grad`, but the new function returns the gradient and then the result."""
    both = pw.value_and_grad(func, argnums, has_aux)
    return wraps(func)(lambda *args, **options: both(*args, **options)[::-1])


def _conjugated(tree: Any) -> Any:
    return map_leaves(lambda x: x.conj() if x is not None and x.is_complex() else x, tree)


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """The result, and a function from its gradient to a tuple of those of the arguments."""
    result, transposed, *aux = pw.vjp(func, *primals, has_aux=has_aux)

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: Any = None) -> Any:
        return _conjugated(transposed(_conjugated(cotangents)))

    return result, pull_back, *aux


def jvp(
    func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """The result, and its derivative in the direction of `tangents`."""
    return pw.jvp(func, primals, tangents, has_aux)


def linearize(func: Function, *primals: Any) -> tuple[Any, Function]:
    """The result, and `jvp` at this point as a function of the tangents."""
    return func(*primals), lambda *tangents: pw.jvp(func, primals, tangents)[1]


def jacrev(
    func: Function, argnums: Positions = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """The Jacobian, by rows."""
    return pw.jacrev(func, argnums, has_aux)


def jacfwd(
    func: Function, argnums: Positions = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """The Jacobian, by columns."""
    return pw.jacfwd(func, argnums, has_aux)


def hessian(func: Function, argnums: Positions = 0) -> Function:
    """The second derivatives."""
    return pw.hessian(func, argnums)


def _place_of(module: Any, path: str) -> tuple[dict[str, Any], str] | None:
    """The table that has a module's tensor, and its key there."""
    parent, _, name = path.rpartition(".")
    try:
        owner = module.get_submodule(parent)
    except AttributeError:
        return None
    tables = (owner._parameters, owner._buffers, vars(owner))
    return next(((table, name) for table in tables if name in table), None)


def functional_call(
    module: Any,
    parameter_and_buffer_dicts: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a module with these tensors, by their paths, in the place of its own."""
    dicts = parameter_and_buffer_dicts
    pairs = [x for each in ([dicts] if isinstance(dicts, Mapping) else dicts) for x in each.items()]
    if len(given := dict(pairs)) < len(pairs):
        raise ValueError("functional_call: a name is in more than one of the dicts")
    own = dict(
        [
            *module.named_parameters(remove_duplicate=False),
            *module.named_buffers(remove_duplicate=False),
        ]
    )
    if tie_weights:
        by_tensor = {id(own[path]): x for path, x in given.items() if path in own}
        tied = {path: by_tensor[id(x)] for path, x in own.items() if id(x) in by_tensor}
        if any(tied[path] is not given[path] for path in tied.keys() & given.keys()):
            raise ValueError("functional_call: tied weights got different values; pass one of them")
        given |= tied
    places = {path: place for path in given if (place := _place_of(module, path))}
    if strict and (wrong := sorted((own.keys() | given.keys()) - places.keys())):
        raise RuntimeError(f"functional_call: these keys are missing or unexpected: {wrong}")
    before = {path: table[name] for path, (table, name) in places.items()}
    try:
        for path, (table, name) in places.items():
            table[name] = given[path]
        return module(
            *(args if isinstance(args, tuple) else () if args is None else (args,)), **kwargs or {}
        )
    finally:
        for path, (table, name) in places.items():
            table[name] = before[path]


def stack_module_state(models: Sequence[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters and the buffers of like models, each stacked into a new leaf, for `vmap`."""

    def stacked(tables: list[dict[str, Any]]) -> dict[str, Any]:
        return {
            path: recast(pw.stack([each[path].detach() for each in tables]), Tensor).requires_grad_(
                x.requires_grad
            )
            for path, x in tables[0].items()
        }

    parameters = stacked([dict(model.named_parameters()) for model in models])
    return parameters, stacked([dict(model.named_buffers()) for model in models])


__getattr__ = partial(missing, "torch.func")
