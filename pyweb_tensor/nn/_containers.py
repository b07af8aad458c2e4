"""Lists and dicts whose items count as parts of a model."""

from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from itertools import groupby
from operator import index
from typing import Any, Self

from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.effects import Table
from pyweb_tensor.nn._module import Module, Parameter, described


class _Container(Module):
    """Holds modules, unless `_OfParameters` is mixed in."""

    @property
    def _pw_items(self) -> dict[str, Any]:
        return self._modules

    def _pw_put(self, name: str, item: Any) -> None:
        self.add_module(name, item)

    def _pw_drop(self, name: str) -> None:
        del self._modules[name]

    def __len__(self) -> int:
        return len(self._pw_items)


class _OfParameters(_Container):
    """Its items are attributes, which may be of any kind."""

    def __init__(self) -> None:
        super().__init__()
        self._keys = Table()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        names = state.get("_keys", map(str, range(state.get("_size", 0))))  # PyTorch's list counts.
        self._keys = Table(dict.fromkeys(names))

    @property
    def _pw_items(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._keys}

    def _pw_put(self, name: str, item: Any) -> None:
        is_plain = isinstance(item, Tensor) and not isinstance(item, Parameter)
        setattr(self, name, self._pw_nn.Parameter(item) if is_plain else item)
        self._keys[name] = None

    def _pw_drop(self, name: str) -> None:
        del self._keys[name]
        delattr(self, name)

    def _pw_summary(self, param: Any) -> str:
        return f"{param.dtype} of size {'x'.join(map(str, param.shape))}"

    def extra_repr(self) -> str:
        return "\n".join(
            f"  ({name}): Parameter containing: [{self._pw_summary(item)}]"
            if isinstance(item, Tensor)
            else f"  ({name}): Object of type: {type(item).__name__}"
            for name, item in self._pw_items.items()
        )


class _List(_Container):
    def _get_abs_string_index(self, idx: int) -> str:
        names = list(self._pw_items)
        if not -len(names) <= index(idx) < len(names):
            raise IndexError(f"index {idx} is out of range for {len(names)} items")
        return names[idx]

    def _pw_renumber(self, items: Iterable[Any]) -> None:
        for name in list(self._pw_items):
            self._pw_drop(name)
        self.extend(items)

    def _pw_sliced(self, named: list[tuple[str, Any]]) -> Any:
        kind: Any = type(self)
        return kind([item for _, item in named])

    def __iter__(self) -> Iterator[Any]:
        return iter(self._pw_items.values())

    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return self._pw_sliced(list(self._pw_items.items())[at])
        return self._pw_items[self._get_abs_string_index(at)]

    def __setitem__(self, at: int, item: Any) -> None:
        self._pw_put(self._get_abs_string_index(at), item)

    def __delitem__(self, at: int | slice) -> None:
        items = list(self)
        del items[at]
        self._pw_renumber(items)

    def __iadd__(self, other: Iterable[Any]) -> Self:
        return self.extend(other)

    def append(self, module: Any) -> Self:
        """Add an item at the end."""
        self._pw_put(str(len(self)), module)
        return self

    def extend(self, modules: Iterable[Any]) -> Self:
        """Add items at the end."""
        for item in list(modules):
            self.append(item)
        return self

    def insert(self, index: int, module: Any) -> Self:
        """Add an item before the one at `index`."""
        *items, added = self.append(module)
        items.insert(index, added)
        self._pw_renumber(items)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove an item and return it."""
        item = self[key]
        del self[key]
        return item


class _Dict(_Container):
    def __getitem__(self, key: str) -> Any:
        return self._pw_items[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._pw_put(key, item)

    def __delitem__(self, key: str) -> None:
        self._pw_drop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._pw_items)

    def __contains__(self, key: str) -> bool:
        return key in self._pw_items

    def keys(self) -> KeysView[str]:
        """The names, in the order that they were added."""
        return self._pw_items.keys()

    def values(self) -> ValuesView[Any]:
        """The items."""
        return self._pw_items.values()

    def items(self) -> ItemsView[str, Any]:
        """Pairs of a name and an item."""
        return self._pw_items.items()

    def pop(self, key: str) -> Any:
        """Remove an item and return it."""
        item = self[key]
        del self[key]
        return item

    def clear(self) -> None:
        """Remove every item."""
        for key in list(self):
            del self[key]

    def update(self, items: Any, /) -> None:
        """Add the items of a dict, or pairs of a name and an item."""
        for key, item in dict(items).items():
            self[key] = item


class Sequential(_List):
    """Modules that each take the result of the one before. One `OrderedDict` gives them names."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], Mapping)
        for name, module in args[0].items() if is_named else enumerate(args):
            self.add_module(str(name), module)

    def _pw_sliced(self, named: list[tuple[str, Any]]) -> Self:
        return type(self)(OrderedDict(named))

    def __add__(self, other: Iterable[Any]) -> Any:
        return self._pw_nn.Sequential(*self, *other)

    def __mul__(self, count: int) -> Any:
        return self._pw_nn.Sequential(*list(self) * count)

    __rmul__ = __mul__

    def __imul__(self, count: int) -> Self:
        return self.extend(list(self) * (count - 1))

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_List):
    """A list of modules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __add__(self, other: Iterable[Any]) -> Any:
        return self._pw_nn.ModuleList([*self, *other])

    def __repr__(self) -> str:
        lines, start = [], 0
        for text, run in groupby(map(repr, self)):
            count = len(list(run))
            label = f"({start}):" if count == 1 else f"({start}-{start + count - 1}): {count} x"
            lines.append(f"{label} {text}")
            start += count
        return described(self, lines)


class ModuleDict(_Dict):
    """A dict of modules."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(modules or ())


class ParameterList(_OfParameters, _List):
    """A list of parameters. A plain tensor that is added becomes one."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def __add__(self, other: Iterable[Any]) -> Any:
        return self._pw_nn.ParameterList([*self, *other])


class ParameterDict(_OfParameters, _Dict):
    """A dict of parameters. A plain tensor that is added becomes one."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or ())

    def update(self, items: Any, /) -> None:
        """Add items. As in PyTorch, those of a plain `dict` go in the order of their names."""
        super().update({k: items[k] for k in sorted(items)} if type(items) is dict else items)

    def get(self, key: str, default: Any = None) -> Any:
        """An item, or `default` if there is none."""
        return self._pw_items.get(key, default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        """An item, which is first set to `default` if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def popitem(self) -> tuple[str, Any]:
        """Remove the last item, and return its name and itself."""
        key, _ = self._pw_items.popitem()
        return key, self.pop(key)

    def copy(self) -> Any:
        """Another dict of the same items."""
        return self._pw_nn.ParameterDict(self.items())

    def fromkeys(self, keys: Iterable[str], default: Any = None) -> Any:
        """A new dict that has `default` under each name."""
        return self._pw_nn.ParameterDict((key, default) for key in keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __or__(self, other: Any) -> Any:
        return self.copy().__ior__(other)

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self
