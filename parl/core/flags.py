"""Naming a setting as its flag, checking its range, and warning where it has no effect."""

import logging
import math
from collections.abc import Iterable, Mapping

from parl.errors import UserError

log = logging.getLogger(__name__)

Range = tuple[float, float]  # the lowest and the highest value, both allowed

AT_LEAST_ONE: Range = (1, math.inf)
NOT_NEGATIVE: Range = (0, math.inf)
POSITIVE: Range = (1e-9, math.inf)
SEED: Range = (0, 2**32 - 1)  # what NumPy accepts
UTTERANCES: Range = (2, 200)  # of a simulated dialogue


def flag(name: str) -> str:
    """Return the flag for a setting's name: `--max-cost` for `max_cost`."""
    return "--" + name.replace("_", "-")


def check_range(name: str, value: float | None, allowed: Range) -> None:
    """Refuse a value that is out of range or not finite. None always passes."""
    low, high = allowed
    if value is None or (low <= value <= high and math.isfinite(value)):
        return
    bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
    raise UserError(f"{flag(name)} must be {bounds}, not {value}.")


def check_ranges(settings: object, ranges: Mapping[str, Range]) -> None:
    """Check each named attribute of `settings` against its range."""
    for name, allowed in ranges.items():
        check_range(name, getattr(settings, name), allowed)


def warn_of_idle(settings: object, names: Iterable[str], where: str) -> None:
    """Warn of each named field of a dataclass that has left its default, although it has no effect `where`."""
    for name in names:
        if getattr(settings, name) != getattr(type(settings), name):
            log.warning("%s has no effect %s.", flag(name), where)
