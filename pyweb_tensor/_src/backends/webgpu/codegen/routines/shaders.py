"""The dispatch of a user's WGSL."""

from math import prod

from pyweb_tensor._src.backends.webgpu.codegen.launch import Launch
from pyweb_tensor._src.backends.webgpu.codegen.recipe import Recipe, chunk_of
from pyweb_tensor._src.compiler.work import Work
from pyweb_tensor._src.graph.primitives.routines import SHADER

GROUP_WORK = 2**18  # A guess, which only decides how much else shares its submit.


def _shader(recipe: Recipe) -> None:
    entry, source, interface, workgroups = recipe.arg
    # Each binding ends where its tensor does, so that `arrayLength` is right.
    chunks = tuple(chunk_of(array, 4) for array in recipe.sources)
    work = Work(prod(workgroups) * GROUP_WORK)
    recipe.launches.append(
        Launch(
            entry,
            source,
            chunks,
            recipe.writes,
            workgroups,
            [0],
            [],
            work,
            interface,
            is_divisible=False,
        )
    )


RECIPES = {SHADER: _shader}
