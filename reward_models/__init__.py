"""History + reply -> scores. `reward_models.rewards.Reward` is the way in."""

from collections.abc import Sequence

History = Sequence[dict[str, str]]


class RewardError(ValueError):
    """A reward cannot be loaded, fitted or computed; the message says what to do."""
