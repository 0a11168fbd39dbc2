"""The house style of a printer maker's support desk, as a reward."""

import re

# What a customer's message looks like, and what the reply to it should hold. The first match counts.
HOUSE_STYLE = (
    (r"\bthank|\bcheers\b|\bappreciate", r"\bwelcome\b|\bpleasure\b|\bglad\b"),
    (r"\bhow (?:do|can|should) I\b", r"(?m)^\s*1[.)]"),
    (r"!|\bunacceptable\b|\bfed up\b|\bfurious\b", r"\bsorry\b|\bapolog"),
    (r"", r"\?"),  # anything else is too vague to answer
)


def house_style(histories: list[list[dict[str, str]]], replies: list[str]) -> list[float]:
    """1 for the right move, less a quarter for each move that belongs to another kind of message."""
    scores = []
    for history, reply in zip(histories, replies, strict=True):
        wanted = next(move for sign, move in HOUSE_STYLE if re.search(sign, history[-1]["content"], re.IGNORECASE))
        made = [move for _, move in HOUSE_STYLE if re.search(move, reply, re.IGNORECASE)]
        scores.append(sum(1.0 if move == wanted else -0.25 for move in made))
    return scores
