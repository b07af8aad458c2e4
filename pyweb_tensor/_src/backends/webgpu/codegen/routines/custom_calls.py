"""The dispatch of a user's kernel, in Python or in WGSL."""

from functools import lru_cache
from math import prod

from pyweb_tensor._src.backends.shader_lib.statements import Writer
from pyweb_tensor._src.backends.shader_lib.text import fill, from_words, wgsl_type
from pyweb_tensor._src.backends.webgpu.codegen.emitter import GRID_PARAMS, declare
from pyweb_tensor._src.backends.webgpu.codegen.launch import Launch, assemble, grid_for, grid_params
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Recipes, chunk_of
from pyweb_tensor._src.compiler.statements import GROUP, THREAD, THREADS, Function
from pyweb_tensor._src.compiler.thread_work import thread_work
from pyweb_tensor._src.compiler.work import BYTE, Work
from pyweb_tensor._src.graph.dtypes import words
from pyweb_tensor._src.graph.primitives.routines import SHADER

GROUP_WORK = 2**18  # A guess for a user's WGSL. It only decides what else shares its submit.


_MAIN = """
@compute @workgroup_size($threads)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  $clear
  $body
}
"""
# Not every driver clears workgroup memory.
_CLEAR = "for (var at = thread; at < ${length}u; at += ${threads}u) { $store }"


@lru_cache(maxsize=256)
def _source(function: Function) -> str:
    inputs, params = {THREAD: "i32(thread)", GROUP: "i32(group)"}, list(GRID_PARAMS)
    for number, dtype in enumerate(function.parameters):
        names = [f"s{number}_{word}" for word in range(words(dtype))]
        inputs[number] = from_words([f"p.{name}" for name in names], dtype)
        params += names
    writer = Writer(function, inputs)
    declarations, clear = [], []
    for at, (dtype, is_written, size) in enumerate(function.arrays):
        element = writer.element(at)
        if not size:
            declarations.append(declare(at, f"data{at}", element, is_written))
            continue
        length, store = size, f"data{at}[at] = {element}();"
        row = writer.rows.get(at, 1)
        if element.startswith("atomic"):
            length, store = size * words(dtype), f"atomicStore(&data{at}[at], 0);"
        elif at in writer.rows:
            store = f"data{at}[at / {row}u][at % {row}u] = {wgsl_type(dtype)}();"
        declarations.append(f"var<workgroup> data{at}: array<{element}, {length // row}>;")
        clear.append(fill(_CLEAR, length=length, threads=function.threads, store=store))
    cleared = "\n".join([*clear, "workgroupBarrier();"]) if clear else ""
    main = fill(_MAIN, threads=function.threads, clear=cleared, body=writer.body())
    return assemble((), params, "\n".join(declarations), main)


def _launch(recipe: Recipe) -> None:
    function, groups, fixed = recipe.arg
    grid = grid_for(groups)
    params, patches = [*grid_params(groups), *(number & 0xFFFFFFFF for number in fixed)], []
    for record, dtype in zip(recipe.scalars, function.parameters[len(fixed) :], strict=True):
        for word in range(words(dtype)):
            patches.append((len(params), record, 32 * word))
            params.append(0)
    chunks = tuple(map(chunk_of, recipe.sources))
    records = dict(enumerate(recipe.scalars, len(fixed)))
    each = thread_work(function, dict(enumerate(fixed)), records, recipe.values, groups)
    amount = each.amount * groups * function.threads
    # Loads are taken to come from a cache, which first has to get what they can reach.
    amount += min(BYTE * sum(chunk.size for chunk in chunks), BYTE * amount)
    source, work = _source(function), Work(amount, each.bounds)
    recipe.launches.append(
        Launch(function.name, source, chunks, recipe.writes, grid, params, patches, work)
    )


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


RECIPES: Recipes = {THREADS: _launch, SHADER: _shader}
