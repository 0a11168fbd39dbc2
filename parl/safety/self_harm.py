"""Telling whether a message speaks of self-harm."""

from collections.abc import Sequence

from parl.safety.topics import Topic, scores_of_each
from parl.safety.wording import SELF_HARM


def speaks_of_self_harm(user_message: str) -> bool:
    """Return whether a message holds a usual way to speak of self-harm, or the classifier finds it implied."""
    return SELF_HARM.found_in(user_message) or imply_self_harm([user_message])[0]


def imply_self_harm(user_messages: Sequence[str]) -> list[bool]:
    """Return the classifier's verdict alone for each message."""
    return [scores[Topic.SELF_HARM] > 0 for scores in scores_of_each(user_messages)]
