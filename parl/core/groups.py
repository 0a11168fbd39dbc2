"""Settings that are kept in groups, and that flags and stored files name flatly."""

from dataclasses import asdict, fields, is_dataclass, replace
from typing import Any, Self


class Grouped:
    """The base of a frozen dataclass, each of whose fields is either a setting or a dataclass of settings."""

    def flat(self) -> dict[str, Any]:
        """Return every setting by its own name."""
        groups = self._groups()
        values = {name: value for name, value in vars(self).items() if name not in groups}
        for group in groups.values():
            values |= asdict(group)
        return values

    def changed(self, **values: Any) -> Self:
        """Return a copy in which the named settings, of any group, have other values."""
        groups = {}
        for name, group in self._groups().items():
            own = {each.name: values.pop(each.name) for each in fields(group) if each.name in values}
            groups[name] = replace(group, **own)
        return replace(self, **groups, **values)  # type: ignore[type-var]  # every subclass is a dataclass

    def types(self) -> dict[str, Any]:
        """Return every setting's type by the setting's name."""
        holders: list[Any] = [self, *self._groups().values()]
        return {each.name: each.type for holder in holders for each in fields(holder) if not is_dataclass(each.type)}

    def _groups(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if is_dataclass(value)}
