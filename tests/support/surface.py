"""What the manual shows, as text. To release what is new: python -m tests.support.surface"""

import dis
import importlib
import inspect
import re
from functools import cache
from pathlib import Path

import pyweb_tensor as pw
from pyweb_tensor._src.backends.base import KernelTime
from pyweb_tensor.cli._commands import cli

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests" / "unit" / "released.txt"
MORE = "..."  # Stands for parameters that a function only passes on, and so does not promise.
PASSED_ON = ("*args", "*targets")
# Members that the class's own line covers, or that only shape a repr or a list of names.
UNLISTED = ("__init__", "__repr__", "extra_repr", "__dir__")
# Classes whose instances come from a function, so that their constructors are not public.
NOT_CONSTRUCTED = ("Device", "DType", "Picture", "Profile", "Shader", "Stats", "ufunc")
NOT_CONSTRUCTED += ("FeatureExtraction", "ImageClassification", "TextGeneration", "TextStream")
NOT_CONSTRUCTED += ("AutomaticSpeechRecognition", "FillMask", "ImageFeatureExtraction")
NOT_CONSTRUCTED += ("QuestionAnswering", "TextClassification", "TokenClassification")
NOT_CONSTRUCTED += ("ModelMetadata", "NodeArg")


@cache
def modules():
    """`pw`, its subpackages, and the modules that those list, by path."""
    found = [(x.__name__, x) for x in (pw, *(getattr(pw, name) for name in pw._PACKAGES))]
    for path, module in found:
        names = getattr(module, "__all__", ())
        inner = [f"{path}.{name}" for name in names if inspect.ismodule(getattr(module, name))]
        found += [(each, importlib.import_module(each)) for each in inner]
    return {path.replace("pyweb_tensor", "pw"): module for path, module in found}


def _results():
    """Objects that users get, but whose classes have no public name or do not list everything."""
    x = pw.eye(2, device="cpu")

    class Identity(pw.torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            contexts.append(context)
            return x

    contexts, layer = [], pw.nn.Identity()
    Identity.apply(x)
    functions = [pw.unique_all, pw.unique_counts, pw.unique_inverse, pw.finfo]
    solvers = [pw.linalg.eigh, pw.linalg.qr, pw.linalg.slogdet, pw.linalg.svd]
    return {
        **{f"pw.{function.__name__}()": function(x) for function in functions},
        **{f"pw.linalg.{solver.__name__}()": solver(x) for solver in solvers},
        "pw.Profile.kernels[]": KernelTime,
        "pw.Tensor.flat": x.flat,
        "pw.__array_namespace_info__()": pw.__array_namespace_info__(),
        "pw.add": pw.add,
        "pw.iinfo()": pw.iinfo(pw.int8),
        "pw.kernel()": pw.kernel(lambda: None),
        "pw.mat4()": pw.mat4([[0.0] * 4] * 4),
        "pw.nn.Module.load_state_dict()": layer.load_state_dict({}),
        "pw.nn.Module.register_forward_hook()": layer.register_forward_hook(print),
        "pw.torch.Tensor": pw.torch.as_tensor(x),
        "pw.torch.Tensor.max()": pw.torch.as_tensor(x).max(0),
        "pw.torch.autograd.Function.forward(context)": contexts[0],
        "pw.vec4()": pw.vec4(0.0),
        "pw.vectorize()": pw.vectorize(lambda x: x),
    }


@cache
def public_objects():
    """For each path: the object, and whether it is only inherited from a public base."""
    exported = {
        f"{prefix}.{name}": getattr(module, name)
        for prefix, module in modules().items()
        for name in getattr(module, "__all__", ())
    }
    classes = {found: path for path, found in reversed(exported.items()) if inspect.isclass(found)}
    owners = {path: kind for kind, path in classes.items() if is_ours(kind)}
    owners |= _results()
    found = {path: (member, False) for path, member in exported.items()}
    for path, owner in owners.items():
        kind = owner if inspect.isclass(owner) else type(owner)
        bases = [base for base in kind.__mro__[1:] if base in classes or not is_ours(base)]
        for name in {*dir(owner), *_assigned(kind)}.difference(UNLISTED):
            member = inspect.getattr_static(kind, name, None)
            if not name.startswith("_") or (name.endswith("__") and is_ours(member)):
                is_inherited = any(_has(base, name, member) for base in bases)
                found[f"{path}.{name}"] = getattr(kind, name, None), is_inherited
    return found


def _has(kind, name, member):
    return inspect.getattr_static(kind, name, ...) is member or name in _assigned(kind)


@cache
def _assigned(kind):
    """The attributes that its constructors set."""
    constructors = [inspect.unwrap(base.__init__) for base in kind.__mro__]
    return {
        step.argval
        for constructor in filter(is_ours, constructors)
        for step in dis.get_instructions(constructor)
        if step.opname == "STORE_ATTR"
    }


def is_ours(found):
    return str(getattr(found, "__module__", "")).startswith("pyweb_tensor")


def parameters(found):
    """As they are written in a `def`."""
    if not callable(found) or not is_ours(found):
        return []
    if getattr(found, "__name__", "") in NOT_CONSTRUCTED:
        return []
    try:
        signature = inspect.signature(found)
    except ValueError:  # An exception class, which has the arguments of its built-in base.
        return []
    bare = [
        each.replace(annotation=each.empty, default=_default(each.default))
        for each in signature.parameters.values()
    ]
    parts = [part for part in str(inspect.Signature(bare))[1:-1].split(", ") if part]
    return parts[1:] if parts[:1] in (["self"], ["cls"]) else parts


def promised(parts):
    """Parameters without those that are only passed on, so that they can be given real names."""
    named = [MORE if part in PASSED_ON else part for part in parts if not part.startswith("**")]
    return named[1:] if named[:1] == ["/"] else named


@cache
def _words_in_the_manuals_code():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    code = [re.findall(r"(?s)```.*?```|`.*?`", page.read_text("utf-8")) for page in pages]
    code += [[example.read_text("utf-8")] for example in ROOT.glob("examples/torch/*.py")]
    return {word for pieces in code for piece in pieces for word in re.findall(r"\w+", piece)}


def is_shown(path, member):
    """Whether the API reference has an entry for it, or the manual's code names it."""
    owner, _, name = path.rpartition(".")
    if name.endswith("__") and name != "__call__":
        return False
    has_entry = owner in modules() or callable(member) or isinstance(member, property)
    is_listed = owner == "pw.torch" if path.startswith("pw.torch") else has_entry
    return is_listed or name in _words_in_the_manuals_code()


class _Text(str):
    __repr__ = str.__str__


def _default(value):
    if value is inspect.Parameter.empty:
        return value
    text = "unset" if type(value) is object else getattr(value, "__name__", repr(value))
    return _Text(text.replace(", ", ","))


def everything():
    found = {path: parameters(member) for path, (member, _) in public_objects().items()}
    return found | {path: [] for path in command_line()}


def shown():
    """The arguments of PyTorch's spelling are PyTorch's, which tests/training compares."""
    found = {
        path: [MORE] if path.startswith("pw.torch") else promised(parameters(member))
        for path, (member, is_inherited) in public_objects().items()
        if not is_inherited and is_shown(path, member)
    }
    return found | {path: [] for path in command_line()}


def command_line():
    """Each command's arguments and flags, and each value that a flag chooses from."""
    for name, command in {"": cli, **cli.commands}.items():
        for option in command.params:
            for flag in [*option.opts, *option.secondary_opts]:
                yield f"pyweb-tensor:{name}:{flag}"
                for choice in getattr(option.type, "choices", ()):
                    yield f"pyweb-tensor:{name}:{flag}={choice}"


def released():
    lines = (line.split("\t") for line in RELEASED.read_text("utf-8").splitlines())
    return {path: rest for path, *rest in lines}


def is_compatible(old, new):
    """Whether each call that the old parameters took means the same under the new ones."""
    if MORE in old:  # Only the names before it are known to come first, and the others to exist.
        at, names = old.index(MORE), {part.partition("=")[0] for part in new}
        keywords = {part.partition("=")[0] for part in old[at + 1 :]}
        known = [part for part in new if part != "/"][: at - old.count("/")]
        first = [*known[: new.index("/")], "/", *known[new.index("/") :]] if "/" in new else known
        return is_compatible(old[:at], first if at else []) and keywords <= names
    (old_places, old_keywords), (new_places, new_keywords) = _split(old), _split(new)
    old_only, new_only = (parts.index("/") if "/" in parts else 0 for parts in (old, new))
    old_places, new_places = ([p for p in parts if p != "/"] for parts in (old_places, new_places))
    added = [each for each in (*new_places[len(old_places) :], *new_keywords) if each not in old]
    for places in (old_places, new_places):  # No call can name these, so only their defaults count.
        places[:old_only] = [each.partition("=")[1:] for each in places[:old_only]]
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
    lines = sorted("\t".join([path, *parts]) for path, parts in (shown() | released()).items())
    RELEASED.write_text("\n".join(lines) + "\n", "utf-8")
