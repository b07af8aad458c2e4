"""A whole shader, from a signature."""

from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module

from pyweb_tensor._src.backends.shader_lib.text import fill, link
from pyweb_tensor._src.backends.webgpu.codegen.attention_schedule import (
    DecodeAttention,
    FlashAttention,
)
from pyweb_tensor._src.backends.webgpu.codegen.scalar import Emitter
from pyweb_tensor._src.backends.webgpu.codegen.schedule import Map, Reduce, Transpose
from pyweb_tensor._src.backends.webgpu.codegen.signature import Signature, param_names
from pyweb_tensor._src.backends.webgpu.codegen.tiling import Stencil, Tiles

# Each is imported when it is first needed.
_WRITERS = {
    Map: ("map", "write_map"),
    Transpose: ("map", "write_transpose"),
    Reduce: ("reduce", "write_reduce"),
    FlashAttention: ("attention", "write_attention"),
    DecodeAttention: ("attention", "write_attention"),
    Stencil: ("stencil", "write_stencil"),
    Tiles: ("matmul", "write_matmul"),
}

_SHADER = """
$enable
struct Params {
  $params
}

@group(0) @binding(0) var<uniform> p: Params;
$bindings

// A long dispatch is cut into several, whose workgroups are numbered on from each other.
fn group_number(id: vec3u) -> u32 { return p.first_group + id.y * p.grid_x + id.x; }
$main
"""


@lru_cache(maxsize=1024)
def write_shader(signature: Signature) -> str:
    emitter = Emitter(signature)
    main = _write_main(emitter)
    if emitter.scalar & emitter.vector:
        emitter = Emitter(signature, emitter.scalar)
        main = _write_main(emitter)
    if called := [i.op for i in signature.code if getattr(i.op, "function", None)]:
        define = import_module("pyweb_tensor._src.backends.webgpu.codegen.statements").define
        main += "".join(dict.fromkeys(map(define, called)))
    features = ["f16"] * any(storage.is_f16 for storage in signature.bindings)
    if isinstance(signature.schedule, Reduce) and signature.schedule.subgroups:
        features.append("subgroups")
    return assemble(features, param_names(signature), emitter.declarations(), main)


def assemble(features: Iterable[str], params: Iterable[str], bindings: str, main: str) -> str:
    """A shader with its `u32` parameters, and all that it needs from the library."""
    source = fill(
        _SHADER,
        enable="\n".join(f"enable {feature};" for feature in features),
        params="\n".join(f"{name}: u32," for name in params),
        bindings=bindings,
        main=main,
    )
    return link(source)


def _write_main(emitter: Emitter) -> str:
    schedule = emitter.signature.schedule
    module, writer = _WRITERS[type(schedule)]
    main: str = getattr(import_module(f"{__package__}.{module}"), writer)(emitter, schedule)
    return main
