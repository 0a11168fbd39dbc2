"""Tables of replies: reading one, and adding a run's columns to it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from parl.errors import UserError
from parl.history import History, message
from parl.tables import column_key, find_column, read_table

if TYPE_CHECKING:
    from parl.checks.contexts import Context

COLUMNS = {
    "history": ("chat_history", "history", "context"),
    "reference": ("gt_response", "reference", "human", "gold", "target"),
    "dialogue": ("dialogue", "dialogue_id", "conversation_id", "conv_id"),
}
_MARKERS = {"user": "[usr]", "assistant": "[sys]"}


@dataclass
class Replies:
    table: pd.DataFrame
    systems: list[str]
    history: str | None
    reference: str | None
    dialogue: str | None = None

    @classmethod
    def read(cls, path: Path, systems: Sequence[str] = (), needs: Sequence[str] = (), **named: str | None) -> "Replies":
        """`named` gives the titles of the columns in COLUMNS, where they are not the usual ones."""
        names = {field: [given] if (given := named.get(field)) else usual for field, usual in COLUMNS.items()}
        table = read_table(path, [name for each in names.values() for name in each] + list(systems))
        found = {field: find_column(table, each) for field, each in names.items()}
        listed = f"Its columns are: {', '.join(table)}."
        for field in (field for field in COLUMNS if found[field] is None and (field in needs or named.get(field))):
            raise UserError(f"{path} has no column named {' or '.join(names[field])}. Name it with --{field}. {listed}")
        for name in (name for name in systems if not find_column(table, [name])):
            raise UserError(f"{path} has no column named {name}. Correct --systems. {listed}")
        chosen = [str(find_column(table, [name])) for name in systems]
        chosen = chosen or [title for title in table if title not in found.values() and _holds_replies(table[title])]
        for field in needs:
            for number in table.index[table[found[field]].str.strip() == ""]:
                raise UserError(
                    f"{path}, row {number}, column '{found[field]}' is empty. Fill it in or delete the row."
                )
        return cls(table, list(dict.fromkeys(chosen)), **found)

    @classmethod
    def of_contexts(cls, contexts: "Sequence[Context]") -> "Replies":
        histories = [" ".join(f"{_MARKERS[m['role']]} {m['content']}" for m in each.history) for each in contexts]
        table = pd.DataFrame({"history": histories, "reference": [each.human_reply for each in contexts]})
        return cls(table, [], "history", "reference")

    def sample(self, size: int | None, seed: int) -> "Replies":
        if size is None or size >= len(self.table):
            return self
        return replace(self, table=self.table.sample(size, random_state=seed).sort_index())

    def histories(self) -> list[History]:
        return list(map(parse_history, self.table[self.history]))

    def dialogues(self) -> list[object]:
        """Each row's dialogue: by the column for that, else by the history's first turn, else its own."""
        named = self.table[self.dialogue].tolist() if self.dialogue else None
        names = named or ([h[0]["content"] for h in self.histories()] if self.history else [""] * len(self.table))
        return [name.strip() or f"row {number}" for number, name in zip(self.table.index, names, strict=True)]


def _holds_replies(column: pd.Series) -> bool:
    """Not numbers, ids, or the names of prompts."""
    key = column_key(str(column.name))
    numbers = column.str.fullmatch(r"[\d\s.,+-]*").all() and column.str.strip().any()
    return not (numbers or re.search(r"(?:^|_)(?:id|prompt)$|^unnamed", key))


def parse_history(cell: str) -> History:
    """`[usr] … [sys] …`, a JSON list of messages, or the user's message alone."""
    first, *rest = re.split(r"(\[usr\]|\[sys\])", cell)
    try:
        return [message(each["role"], each["content"].strip()) for each in json.loads(cell)] or [message("user", cell)]
    except (ValueError, TypeError, KeyError, AttributeError):
        roles = {marker: role for role, marker in _MARKERS.items()}
        turns = [message(roles[marker], text.strip()) for marker, text in zip(rest[::2], rest[1::2], strict=True)]
        return [message("user", first.strip())] * bool(first.strip() or not turns) + turns
