"""Running one piece of code in this library and in PyTorch, and comparing values and gradients."""

import numpy as np
import torch
from support.host import using_cpu

import pyweb_tensor as pw


def normal(*shape, seed=0, scale=1.0):
    return (np.random.default_rng([seed, *shape]).normal(size=shape) * scale).astype(np.float32)


def _tensor(library, array, requires_grad=False):
    """PyTorch works in float64."""
    if library is not pw and array.dtype.kind == "f":
        array = array.astype(np.float64)
    return library.tensor(array, requires_grad=requires_grad and array.dtype.kind == "f")


def _flat(results):
    if isinstance(results, tuple):
        return [leaf for result in results for leaf in _flat(result)]
    return [] if results is None else [results]


def _run(module, library, arrays, options, jit):
    options = {
        k: _tensor(library, v) if isinstance(v, np.ndarray) else v for k, v in options.items()
    }
    inputs = [_tensor(library, array, True) for array in arrays]
    parameters = list(module.parameters()) if hasattr(module, "parameters") else []
    leaves = [x for x in inputs + parameters if x.requires_grad]

    def step():
        for leaf in leaves:
            leaf.grad = None
        results = _flat(module(*inputs, **options))
        sum((y * _tensor(library, np.asarray(normal(*y.shape)))).sum() for y in results).backward()
        return [y.detach() for y in results] + [leaf.grad for leaf in leaves]

    if jit:
        step = pw.jit(step)
        step(), step()
    return [x.numpy() for x in step()]


def agree(make, *arrays, jit=False, tolerance=2e-5, on_cpu=False, **options):
    """`make(nn)` gives a module or a function. Returns our results, and then the gradients."""
    if on_cpu:
        with using_cpu():
            return agree(make, *arrays, jit=jit, tolerance=tolerance, **options)
    torch.manual_seed(0)
    ours, theirs = make(pw.nn), make(torch.nn)
    if isinstance(theirs, torch.nn.Module):
        state = theirs.state_dict()
        assert list(ours.state_dict()) == list(state)
        ours.load_state_dict({key: pw.tensor(value.numpy()) for key, value in state.items()})
        theirs.double()
    found = _run(ours, pw, arrays, options, jit)
    for got, want in zip(found, _run(theirs, torch, arrays, options, False), strict=True):
        assert got.shape == want.shape
        size = np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * min(size, 10) + 1e-7)
    return found
