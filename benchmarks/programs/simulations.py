"""Simulations as scientists write them in NumPy: slices, boundaries, masks and convergence tests.

Each takes the library's module, sets itself up from seeded data, and returns its step. A step
returns the state, and reads from the device only where the program itself would.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy

Step: TypeAlias = Callable[[], Any]


def _uniform(np: Any, *shape: int, seed: int = 0) -> Any:
    return np.array(numpy.random.default_rng(seed).random(shape, dtype=numpy.float32))


def heat(np: Any, small: bool, size: int) -> Step:
    """The heat equation on a plate with one hot edge, one cold one and two that are insulated."""
    n = 16 if small else size
    u = _uniform(np, n, n)

    def step() -> Any:
        u[1:-1, 1:-1] += 0.2 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        u[0, :] = 1.0
        u[-1, :] = 0.0
        u[:, 0] = u[:, 1]
        u[:, -1] = u[:, -2]
        return u

    return step


def conjugate_gradients(np: Any, small: bool) -> Step:
    """A dense system, with a convergence test at each step. It starts over once it is solved."""
    n = 32 if small else 2048
    noise = _uniform(np, n, n) - 0.5
    a = (noise + noise.T) / n**0.5 + np.eye(n, dtype=np.float32)
    b = _uniform(np, n, seed=1)
    x, r, p, rr = np.zeros_like(b), b.copy(), b.copy(), b @ b
    solution = x

    def step() -> Any:
        nonlocal x, r, p, rr, solution
        ap = a @ p
        alpha = rr / (p @ ap)
        x = x + alpha * p
        r = r - alpha * ap
        rr_new = r @ r
        if np.sqrt(rr_new) < 1e-3:
            solution = x
            x, r, p, rr = np.zeros_like(b), b.copy(), b.copy(), b @ b
        else:
            p = r + rr_new / rr * p
            rr = rr_new
        return solution

    return step


def mandelbrot(np: Any, small: bool) -> Step:
    """Escape times, by masked updates. A step is a picture, of which it reads the mean."""
    n = 16 if small else 1024
    x, y = numpy.linspace(-2, 1, n), numpy.linspace(-1.5, 1.5, n)
    c = np.array((x + 1j * y[:, None]).astype(numpy.complex64))

    def step() -> Any:
        z, counts = np.zeros_like(c), np.zeros(c.shape, np.float32)
        for _ in range(20):
            inside = np.abs(z) <= 2
            z[inside] = z[inside] ** 2 + c[inside]
            counts[inside] += 1
        return float(counts.mean())

    return step


def gray_scott(np: Any, small: bool) -> Step:
    """Reaction and diffusion on a torus, with `roll`."""
    n = 16 if small else 512
    u, v = 1 - 0.5 * _uniform(np, n, n), 0.25 * _uniform(np, n, n, seed=1)
    feed, kill = 0.035, 0.06

    def laplacian(z: Any) -> Any:
        return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z

    def step() -> Any:
        nonlocal u, v
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + feed * (1 - u)
        v += 0.08 * laplacian(v) + reaction - (feed + kill) * v
        return u

    return step


def nbody(np: Any, small: bool) -> Step:
    """Softened gravity between all pairs, by broadcasting, with leapfrog steps."""
    n = 24 if small else 2048
    position, mass = _uniform(np, n, 3), _uniform(np, n, seed=1) / n
    velocity, dt = np.zeros_like(position), 1e-3

    def step() -> Any:
        nonlocal position, velocity
        position += 0.5 * dt * velocity
        offsets = position[None, :, :] - position[:, None, :]
        inverse_cube = ((offsets**2).sum(axis=2) + 0.1) ** -1.5
        velocity += dt * (offsets * (inverse_cube * mass)[:, :, None]).sum(axis=1)
        position += 0.5 * dt * velocity
        return position

    return step


def kmeans(np: Any, small: bool) -> Step:
    """Lloyd's algorithm, with a mask for each cluster. It starts over once the centres rest."""
    n, k, features = (64, 3, 4) if small else (65536, 8, 16)
    points = _uniform(np, n, features) + 3 * _uniform(np, k, features, seed=1)[np.arange(n) % k]
    centres = points[:k].copy()
    found = centres

    def step() -> Any:
        nonlocal centres, found
        labels = ((points[:, None, :] - centres) ** 2).sum(axis=2).argmin(axis=1)
        found = np.stack([points[labels == j].mean(axis=0) for j in range(k)])
        centres = points[:k].copy() if np.abs(found - centres).max() < 1e-4 else found
        return found

    return step


def cavity_flow(np: Any, small: bool) -> Step:
    """Navier-Stokes in a box with a moving lid. A step relaxes the pressure twenty times."""
    n = 12 if small else 128
    u, v, p = (np.zeros((n, n), np.float32) for _ in range(3))
    h, dt, viscosity = 2 / (n - 1), 2e-4, 0.1

    def ddx(f: Any) -> Any:
        return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)

    def ddy(f: Any) -> Any:
        return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)

    def neighbours(f: Any) -> Any:
        return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]

    def step() -> Any:
        un, vn = u.copy(), v.copy()
        source = (ddx(u) + ddy(v)) / dt - ddx(u) ** 2 - 2 * ddy(u) * ddx(v) - ddy(v) ** 2
        for _ in range(20):
            p[1:-1, 1:-1] = (neighbours(p.copy()) - h**2 * source) / 4
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0
        for f, old, gradient in (u, un, ddx(p)), (v, vn, ddy(p)):
            advection = un[1:-1, 1:-1] * ddx(old) + vn[1:-1, 1:-1] * ddy(old)
            diffusion = viscosity * (neighbours(old) - 4 * old[1:-1, 1:-1]) / h**2
            f[1:-1, 1:-1] += dt * (diffusion - advection - gradient)
            f[0, :] = f[:, 0] = f[:, -1] = f[-1, :] = 0
        u[-1, :] = 1
        return u

    return step


PROGRAMS: dict[str, Callable[[Any, bool], Step]] = {
    "heat_128": partial(heat, size=128),
    "heat_1024": partial(heat, size=1024),
    "conjugate_gradients": conjugate_gradients,
    "mandelbrot": mandelbrot,
    "gray_scott": gray_scott,
    "nbody": nbody,
    "kmeans": kmeans,
    "cavity_flow": cavity_flow,
}
