"""A program written against a release keeps working: no public name, argument or flag goes away."""

import inspect

import pytest
from support import surface


def test_everything_released_is_still_there():
    now = surface.current()
    broken = {}
    for path, old in surface.released().items():
        new = now[path] if path in now else surface.look_up(path) if "pw." in path else None
        if new is None or not surface.is_compatible(old, new):
            broken[path] = old, new
    assert not broken


def test_nothing_is_public_by_accident():
    """If these are meant, record them: python -m tests.support.surface"""
    assert not surface.current().keys() - surface.released().keys()


def test_public_functions_and_classes_have_docstrings():
    bare = [
        f"{prefix}.{name}"
        for prefix, module in surface.modules()
        for name in module.__all__
        if callable(found := getattr(module, name)) and not inspect.getdoc(found)
    ]
    assert not bare


@pytest.mark.parametrize(
    "old, new, is_compatible",
    [
        ("x axis=0", "x axis=0 out=None", True),
        ("x / * axis=0", "x axis=0", True),
        ("x * a=0 b=1", "x * b=1 c=2 a=0", True),
        ("x axis=0", "x", False),
        ("x axis=0", "x axis=1", False),
        ("x axis=0", "x dim=0", False),
        ("x axis=0", "x out=None axis=0", False),
        ("x axis=0", "x * axis=0", False),
        ("x", "x /", False),
        ("x", "x y", False),
        ("x *rest", "x y=0 *rest", False),
        ("x **options", "x", False),
    ],
)
def test_a_change_of_signature_is_judged_by_the_calls_it_breaks(old, new, is_compatible):
    assert surface.is_compatible(old.split(), new.split()) == is_compatible
