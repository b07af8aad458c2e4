"""Pytrees come back as they went in, and every walk sees the same leaves in the same order."""

from collections import OrderedDict, defaultdict, namedtuple

from hypothesis import given, strategies as st

from pyweb_tensor._src.graph.pytree import build, leaves, map_leaves, structure_of

Pair = namedtuple("Pair", "left right")


def containers(items):
    dicts = st.dictionaries(st.sampled_from("abc"), items)
    return st.one_of(
        st.lists(items, max_size=3),
        st.lists(items, max_size=3).map(tuple),
        st.builds(Pair, items, items),
        dicts,
        dicts.map(OrderedDict),
        dicts.map(lambda found: defaultdict(list, found)),
    )


@given(st.recursive(st.integers() | st.none(), containers, max_leaves=8))
def test_all_walks_agree(tree):
    mapped, described = [], []
    copied = map_leaves(lambda leaf: mapped.append(leaf) or leaf, tree)
    structure = structure_of(tree, lambda leaf: described.append(leaf) or leaf)
    assert mapped == described == leaves(tree)
    assert repr(copied) == repr(build(structure, lambda leaf: leaf)) == repr(tree)
    assert {structure} == {structure_of(copied, lambda leaf: leaf)}


def test_a_dict_subclass_with_a_constructor_of_its_own_keeps_its_items():
    class Named(dict):
        def __init__(self, name, **items):
            super().__init__(items)

    assert map_leaves(abs, Named("loss", a=-1)) == {"a": 1}
