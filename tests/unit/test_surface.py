"""A program written against a release keeps working: nothing that the manual shows goes away."""

import inspect

import pytest
from support import surface


def test_everything_released_is_still_there():
    now = surface.everything()
    broken = {
        path: (old, now.get(path))
        for path, old in surface.released().items()
        if path not in now or not surface.is_compatible(old, now[path])
    }
    assert not broken


def test_nothing_is_public_by_accident():
    """If these are meant, record them: python -m tests.support.surface"""
    assert not surface.shown().keys() - surface.released().keys()


def test_what_is_public_has_a_docstring():
    """A layer's class describes its `forward`."""
    bare = [path for path, module in surface.modules().items() if not module.__doc__]
    bare += [
        path
        for path, (found, _) in surface.public_objects().items()
        if (callable(found) or isinstance(found, property))
        and not (path.endswith(("__", ".forward")) or inspect.getdoc(found))
    ]
    assert not bare


@pytest.mark.parametrize(
    "old, new, is_compatible",
    [
        ("x axis=0", "x axis=0 out=None", True),
        ("x / * axis=0", "x axis=0", True),
        ("x * a=0 b=1", "x * b=1 c=2 a=0", True),
        ("x y=0 /", "a b=0", True),
        ("x y=0 /", "a b=1", False),
        ("x /", "x y /", False),
        ("x axis=0", "x axis", False),
        ("x axis=0", "x", False),
        ("x axis=0", "x axis=1", False),
        ("x axis=0", "x dim=0", False),
        ("x axis=0", "x out=None axis=0", False),
        ("x axis=0", "x * axis=0", False),
        ("x", "x /", False),
        ("x", "x y", False),
        ("x *rest", "x y=0 *rest", False),
        ("x **options", "x", False),
        ("x ...", "x indices axis=None", True),
        ("x / ... out=None", "a / b out=None", True),
        ("x ...", "y *args", False),
        ("x ... out=None", "x *args", False),
    ],
)
def test_a_change_of_signature_is_judged_by_the_calls_it_breaks(old, new, is_compatible):
    assert surface.is_compatible(old.split(), new.split()) == is_compatible
