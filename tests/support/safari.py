"""What Safari makes of WGSL, where that differs from the specification."""

import re


def faults_in(source):
    """What WebKit would translate into Metal that does not compile."""
    text = re.sub(r"//.*", "", source)
    aliases = dict(re.findall(r"\balias\s+(\w+)\s*=\s*(\w+)", text))

    def is_array(name):
        return name == "array" or (name in aliases and is_array(aliases[name]))

    return [
        f"{name}(...) constructs an array through an alias; write array<T, n>(...)"
        for name in aliases
        if is_array(name) and re.search(rf"\b{name}\s*\(\s*[^\s)]", text)
    ]


def with_safari_builtins(source):
    """The shader with the roots and logarithms that take a negative argument for zero."""
    names = ("sqrt", "inverseSqrt", "log", "log2")
    clamped = re.sub(rf"\b({'|'.join(names)})\(", r"safari_\1(", source)
    return clamped + "".join(
        f"\nfn safari_{name}(x: f32) -> f32 {{ return {name}(select(x, 0.0, x < 0.0)); }}"
        for name in names
    )
