"""The shaders of routines. Each family's module has `RECIPES`, a function for each routine."""

from collections.abc import Mapping

from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe
from pyweb_tensor._src.compiler.ir import Call


def recipe_for(call: Call, values: Mapping[int, int]) -> Recipe:
    """The call's working arrays and dispatches. A family is imported when it is first needed."""
    match call.op.family:
        case "accumulation":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.accumulation import RECIPES
        case "decoding":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.decoding import RECIPES
        case "factors":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.factors import RECIPES
        case "fourier":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.fourier import RECIPES
        case "householder":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.householder import RECIPES
        case "jacobi":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.jacobi import RECIPES
        case "scan":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.scan import RECIPES
        case "scatter":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.scatter import RECIPES
        case "sorting":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.sorting import RECIPES
        case "triangular":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.triangular import RECIPES
        case "attention_gradient":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.attention_gradient import (
                RECIPES,
            )
        case "recurrence":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.recurrence import RECIPES
        case "packed":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.packed import RECIPES
        case "custom_calls":
            from pyweb_tensor._src.backends.webgpu.codegen.routines.custom_calls import RECIPES
    recipe = Recipe(call, values)
    RECIPES[call.op](recipe)
    return recipe
