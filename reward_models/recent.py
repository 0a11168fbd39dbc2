"""A least-recently-used cache that computes what is missing in one batch."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)


class Recent(Generic[Key]):
    def __init__(self, size: float) -> None:
        self._size = size
        self._values: OrderedDict[Key, Any] = OrderedDict()

    def get(self, keys: list[Key], compute: Callable[[list[Key]], Iterable[Any]]) -> list[Any]:
        if new := [key for key in dict.fromkeys(keys) if key not in self._values]:
            self._values.update(zip(new, compute(new), strict=True))
        found = [self._values[key] for key in keys]
        for key in keys:
            self._values.move_to_end(key)
        while len(self._values) > self._size:
            self._values.popitem(last=False)
        return found
