"""The public surface as text. To release what is new: python -m tests.support.surface"""

import importlib
import inspect
import pkgutil
from contextlib import suppress
from pathlib import Path

import pyweb_tensor as pw
from pyweb_tensor.cli.commands import cli

RELEASED = Path(__file__).parents[1] / "unit" / "released.txt"
PACKAGES = ["blas", "datasets", "fft", "lib.stride_tricks", "linalg", "onnx", "pipelines", "random"]
PACKAGES += ["nn", "nn.functional", "nn.init", "nn.utils", "optim", "optim.lr_scheduler"]
PACKAGES += ["torch", "torch.autograd", "torch.cuda", "torch.linalg", "torch.utils.data"]
PACKAGES += ["torch.nn", "torch.nn.functional", "torch.nn.init", "torch.nn.utils"]
PACKAGES += ["torch.optim", "torch.optim.lr_scheduler"]
# Members that the class's own line covers, or that only shape a repr.
UNLISTED = ("__init__", "__repr__", "extra_repr")
# Classes whose instances come from a function, so that their constructors are not public.
NOT_CONSTRUCTED = ("Device", "DType", "Picture", "Shader", "ufunc", "TextStream")
NOT_CONSTRUCTED += ("FeatureExtraction", "ImageClassification", "TextGeneration")


def modules():
    yield "pw", pw
    for name in PACKAGES:
        yield f"pw.{name}", importlib.import_module(f"pyweb_tensor.{name}")


def public_objects():
    """Each public name, and the members of each class that it does not have from a public base."""
    exported = {
        f"{prefix}.{name}": getattr(module, name)
        for prefix, module in modules()
        for name in module.__all__
    }
    classes = {found: path for path, found in reversed(exported.items()) if inspect.isclass(found)}
    yield from exported.items()
    for kind, path in classes.items():
        bases = [base for base in kind.__mro__[1:] if base in classes or not is_ours(base)]
        for name in dir(kind) if is_ours(kind) else ():
            member = inspect.getattr_static(kind, name)
            is_public = not name.startswith("_") or (name.endswith("__") and is_ours(member))
            is_its_own = all(inspect.getattr_static(b, name, None) is not member for b in bases)
            if is_public and is_its_own and name not in UNLISTED:
                yield f"{path}.{name}", getattr(kind, name, member)


def is_ours(found):
    return str(getattr(found, "__module__", "")).startswith("pyweb_tensor")


def parameters(found):
    """As they are written in a `def`, with "..." for a default that is no plain constant."""
    if (
        not callable(found)
        or not is_ours(found)
        or getattr(found, "__name__", "") in NOT_CONSTRUCTED
    ):
        return []
    try:
        signature = inspect.signature(found)
    except ValueError:  # An exception class, which has the arguments of its built-in base.
        return []
    bare = [
        each.replace(annotation=each.empty, default=_constant(each.default))
        for each in signature.parameters.values()
    ]
    return [part for part in str(inspect.Signature(bare))[1:-1].split(", ") if part]


def _constant(default):
    is_plain = default is inspect.Parameter.empty or isinstance(default, int | float | str | None)
    return default if is_plain and ", " not in repr(default) else ...


def current():
    found = {path: parameters(member) for path, member in public_objects()}
    return found | {path: [] for path in command_line()}


def command_line():
    """Each command's arguments and flags, and each value that a flag chooses from."""
    for name, command in {"": cli, **cli.commands}.items():
        for option in command.params:
            for flag in [*option.opts, *option.secondary_opts]:
                yield f"pyweb-tensor:{name}:{flag}"
                for choice in getattr(option.type, "choices", ()):
                    yield f"pyweb-tensor:{name}:{flag}={choice}"


def look_up(path):
    """The parameters of a name or of an inherited member, or `None` if it is gone."""
    with suppress(AttributeError, ImportError):
        return parameters(pkgutil.resolve_name(path.replace("pw.", "pyweb_tensor.", 1)))


def released():
    lines = (line.split("\t") for line in RELEASED.read_text("utf-8").splitlines())
    return {path: rest for path, *rest in lines}


def is_compatible(old, new):
    """Whether each call that the old parameters took means the same under the new ones."""
    (old_places, old_keywords), (new_places, new_keywords) = _split(old), _split(new)
    old_only, new_only = (parts.index("/") if "/" in parts else 0 for parts in (old, new))
    old_places, new_places = ([p for p in parts if p != "/"] for parts in (old_places, new_places))
    added = [each for each in new if each not in old and each not in "*/"]
    return (
        new_only <= old_only
        and new_places[: len(old_places)] == old_places
        and set(old_keywords) <= {*new_places, *new_keywords}
        and all("=" in each or each.startswith("*") for each in added)
    )


def _split(parts):
    """Those that can be given by position, and the others."""
    stars = [at for at, part in enumerate(parts) if part.startswith("*")]
    if not stars:
        return parts, []
    end = stars[0] + (parts[stars[0]] != "*" and not parts[stars[0]].startswith("**"))
    return parts[:end], [part for part in parts[end:] if part != "*"]


if __name__ == "__main__":
    lines = sorted("\t".join([path, *parts]) for path, parts in current().items())
    RELEASED.write_text("\n".join(lines) + "\n", "utf-8")
