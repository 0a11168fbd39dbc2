"""Which token's keys and values lie in which slot: a prefix tree, so any shared beginning is computed once."""

from collections.abc import Iterable, Sequence

import numpy as np

ROOT = -1


class PrefixCache:
    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.clear()

    def clear(self) -> None:
        self._children: dict[tuple[int, int], int] = {}  # (the parent's slot, a token) -> its slot
        self._edges: dict[int, tuple[int, int]] = {}
        self._free = list(range(self.slots))[::-1]
        self._depth = np.zeros(self.slots, np.int64)
        self._kept_at = np.zeros(self.slots, np.int64)
        self._clock = 0

    @property
    def free(self) -> int:
        return len(self._free)

    def match(self, tokens: Sequence[int]) -> list[int]:
        """The slots of the longest known beginning."""
        path, slot = [], ROOT
        for token in tokens:
            if (child := self._children.get((slot, token))) is None:
                break
            path.append(slot := child)
        return path

    def child(self, parent: int, token: int) -> int:
        """The slot of `token` after `parent`, taking a free one if it is new."""
        edge = (parent, token)
        if (slot := self._children.get(edge)) is None:
            slot = self._children[edge] = self._free.pop()
            self._edges[slot] = edge
            self._depth[slot] = 0 if parent == ROOT else self._depth[parent] + 1
            self._kept_at[slot] = 0
        return slot

    def keep(self, path: Sequence[int] | np.ndarray) -> None:
        """Mark a path from the root as likely to be needed again. What was never marked is evicted first."""
        self._clock += 1
        self._kept_at[path] = self._clock

    def evict(self, count: int, in_use: Iterable[Sequence[int] | np.ndarray]) -> None:
        """Free up to `count` slots. No child is newer than its parent, so the oldest and deepest are always leaves."""
        evictable = np.ones(self.slots, bool)
        for slots in (self._free, *in_use):
            evictable[slots] = False
        candidates = np.flatnonzero(evictable)
        for slot in candidates[np.lexsort((-self._depth[candidates], self._kept_at[candidates]))][:count].tolist():
            del self._children[self._edges.pop(slot)]
            self._free.append(slot)
