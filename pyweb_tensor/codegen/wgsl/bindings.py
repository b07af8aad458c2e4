"""Declaring the buffers of a compute shader."""


def declare(binding: int, name: str, element: str, writable: bool) -> str:
    """A storage array. They come after the parameters, which are binding 0."""
    access = "read_write" if writable else "read"
    return f"@group(0) @binding({binding + 1}) var<storage, {access}> {name}: array<{element}>;"
