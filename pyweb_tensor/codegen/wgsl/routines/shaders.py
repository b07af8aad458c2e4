"""The dispatch of a user's WGSL."""

from pyweb_tensor.codegen.wgsl.launch import Launch
from pyweb_tensor.codegen.wgsl.recipe import Recipe, window_of
from pyweb_tensor.ops.shaders import SHADER


def _shader(recipe: Recipe) -> None:
    entry, source, interface, workgroups = recipe.arg
    # Each binding ends where its tensor does, so that `arrayLength` is right.
    windows = tuple(window_of(array, 4) for array in recipe.sources)
    recipe.launches.append(
        Launch(entry, source, windows, recipe.writes, workgroups, [0], [], interface)
    )


RECIPES = {SHADER: _shader}
