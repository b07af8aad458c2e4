"""Lists and dicts whose items count as parts of a model."""

from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from operator import index
from typing import Any, Self

from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.nn._module import Module, Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


class _Container(Module):
    """Holds modules, unless `_OfParameters` is mixed in."""

    @property
    def _table(self) -> dict[str, Any]:
        return self._modules

    def _put(self, name: str, item: Any) -> None:
        self.add_module(name, item)

    def __len__(self) -> int:
        return len(self._table)


class _OfParameters(_Container):
    @property
    def _table(self) -> dict[str, Any]:
        return self._parameters

    def _put(self, name: str, item: Any) -> None:
        is_plain = isinstance(item, Tensor) and not isinstance(item, Parameter)
        self.register_parameter(name, Parameter(item) if is_plain else item)

    def extra_repr(self) -> str:
        return "\n".join(
            f"({name}): Parameter containing: [{param.dtype} of shape {param.shape}]"
            for name, param in self.named_parameters(remove_duplicate=False)
        )


class _List(_Container):
    def _name_at(self, at: int) -> str:
        if not -len(self) <= index(at) < len(self):
            raise IndexError(f"index {at} is out of range for {len(self)} items")
        return list(self._table)[at]

    def _renumber(self, items: Iterable[Any]) -> None:
        self._table.clear()
        self.extend(items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._table.values())

    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return self._sliced(list(self._table.items())[at])
        return self._table[self._name_at(at)]

    def _sliced(self, named: list[tuple[str, Any]]) -> Self:
        return type(self)().extend(item for _, item in named)

    def __setitem__(self, at: int, item: Any) -> None:
        self._put(self._name_at(at), item)

    def __delitem__(self, at: int | slice) -> None:
        items = list(self)
        del items[at]
        self._renumber(items)

    def __add__(self, other: Iterable[Any]) -> Self:
        return type(self)().extend([*self, *other])

    def __iadd__(self, other: Iterable[Any]) -> Self:
        return self.extend(other)

    def append(self, item: Any, /) -> Self:
        """Add an item at the end."""
        self._put(str(len(self)), item)
        return self

    def extend(self, items: Iterable[Any], /) -> Self:
        """Add items at the end."""
        for item in list(items):
            self.append(item)
        return self

    def insert(self, index: int, module: Any) -> Self:
        """Add an item before the one at `index`."""
        *items, added = self.append(module)
        items.insert(index, added)
        self._renumber(items)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove an item and return it."""
        item = self[key]
        del self[key]
        return item


class _Dict(_Container):
    def __getitem__(self, key: str) -> Any:
        return self._table[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        del self._table[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._table)

    def __contains__(self, key: str) -> bool:
        return key in self._table

    def keys(self) -> KeysView[str]:
        """The names, in the order that they were added."""
        return self._table.keys()

    def values(self) -> ValuesView[Any]:
        """The items."""
        return self._table.values()

    def items(self) -> ItemsView[str, Any]:
        """Pairs of a name and an item."""
        return self._table.items()

    def pop(self, key: str) -> Any:
        """Remove an item and return it."""
        return self._table.pop(key)

    def clear(self) -> None:
        """Remove every item."""
        self._table.clear()

    def update(self, items: Any, /) -> None:
        """Add the items of a dict, or pairs of a name and an item."""
        for key, item in dict(items).items():
            self[key] = item


class Sequential(_List):
    """Modules that each take the result of the one before. One `OrderedDict` gives them names."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            self.extend(args)

    def _sliced(self, named: list[tuple[str, Any]]) -> Self:
        return type(self)(OrderedDict(named))

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_List):
    """A list of modules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)


class ModuleDict(_Dict):
    """A dict of modules."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(modules or ())


class ParameterList(_OfParameters, _List):
    """A list of parameters. A plain tensor that is added becomes one."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)


class ParameterDict(_OfParameters, _Dict):
    """A dict of parameters. A plain tensor that is added becomes one."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or ())

    def update(self, items: Any, /) -> None:
        """Add items. As in PyTorch, those of a plain `dict` go in the order of their names."""
        super().update({k: items[k] for k in sorted(items)} if type(items) is dict else items)
