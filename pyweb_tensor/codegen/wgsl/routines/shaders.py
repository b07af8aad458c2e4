"""The dispatch of a user's WGSL."""

from pyweb_tensor.codegen.wgsl.launch import Launch, Window
from pyweb_tensor.codegen.wgsl.recipe import Recipe
from pyweb_tensor.core.sizes import round_up
from pyweb_tensor.ops.shaders import SHADER


def _shader(recipe: Recipe) -> None:
    entry, source, interface, workgroups = recipe.arg
    # Each binding ends where its tensor does, so that `arrayLength` is right.
    windows = tuple(
        Window(array.buffer, 0, round_up(array.size * array.dtype.itemsize, 4))
        for array in recipe.sources
    )
    recipe.launches.append(
        Launch(entry, source, windows, recipe.writes, workgroups, [0], [], interface)
    )


RECIPES = {SHADER: _shader}
