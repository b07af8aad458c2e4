"""Where elements lie in a texel: expressions that take them out, and put them in."""

from pyweb_tensor.codegen.glsl.draws import TEXEL_BYTES
from pyweb_tensor.codegen.portable.storage import Storage, from_words
from pyweb_tensor.codegen.portable.text import Block
from pyweb_tensor.core.dtypes import DType

ALL_BITS = "0xffffffffu"


def per_texel(dtype: DType) -> int:
    return TEXEL_BYTES // dtype.itemsize


def load(block: Block, fetch: str, index: str, dtype: DType, lanes: int) -> list[str]:
    """One element, or the four from an index that is a multiple of 4."""
    size = lanes * dtype.itemsize
    part = block.let(f"{fetch}({index} / {per_texel(dtype)}u)")
    if size <= 8:
        upper = f"({index} & {per_texel(dtype) // 2}u) != 0u"
        part = block.let(f"select({part}.xy, {part}.zw, {upper})")
    if size <= 4:
        upper = f"({index} & {per_texel(dtype) // 4}u) != 0u"
        part = block.let(f"select({part}.x, {part}.y, {upper})")
    storage = Storage.of(dtype, has_f16=False)
    if storage.is_packed and lanes > 1:
        return storage.unpack_vector(part)
    if storage.is_packed:
        return [storage.unpack(part, f"({index} % {storage.per_word}u * {storage.bits}u)")]
    words = [f"{part}.{word}" for word in "xyzw"[: size // 4]] if size > 4 else [part]
    return (
        [from_words([word], dtype) for word in words] if lanes > 1 else [from_words(words, dtype)]
    )


def store(block: Block, values: list[str], live: list[str], dtype: DType) -> str:
    """`texel` with the values in place number `step`, but for those that are not `live`."""
    storage = Storage.of(dtype, has_f16=False)
    size = len(values) * dtype.itemsize
    if storage.is_packed:
        masks = [f"select(0u, {storage.mask}, {condition})" for condition in live]
        bits, mask = (_packed(storage, lanes) for lanes in ([*map(storage.field, values)], masks))
    else:
        words = f"vec{dtype.itemsize // 4}u" if dtype.itemsize > 4 else "u32"
        bits = ", ".join(f"bitcast<{words}>({value})" for value in values)
        mask = ", ".join(f"{words}(select(0u, {ALL_BITS}, {condition}))" for condition in live)
    if size == 8:
        bits, mask = f"{bits}, {bits}", f"{mask}, {mask}"
    mask = f"vec4u({mask})"
    if size < TEXEL_BYTES:
        places = ", ".join(f"{4 * word // max(size, 4)}u" for word in range(4))
        mask = f"select(vec4u(), {mask}, vec4u({places}) == vec4u(step / {max(4 // size, 1)}u))"
    return f"texel ^ ((texel ^ {block.let(f'vec4u({bits})')}) & {block.let(mask)})"


def _packed(storage: Storage, fields: list[str]) -> str:
    if len(fields) > 1:
        return storage.pack_vector(fields)
    return f"{fields[0]} << (step % {storage.per_word}u * {storage.bits}u)"
