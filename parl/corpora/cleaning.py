"""From a corpus's own spelling to text as people write it."""

import re
from typing import Any

_CHARACTERS = str.maketrans({"’": "'", "‘": "'", "′": "'", "“": '"', "”": '"', "。": ".", "、": ","})
_DETOKENISE: list[tuple[re.Pattern[str], Any]] = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (
            r"(?i)(?<=\w) ?' ?(s|t|m|d|re|ve|ll|clock|am)\b",
            lambda m: "'" + (m[1].lower() if len(m[1]) > 1 and m[1].istitle() else m[1]),
        ),
        (r"(?<=s) ' (?=\w)", "' "),
        (r"(?<=\d) \. (?=\d)", "."),
        (r"(?<=\d) , (?=\d{3}\b)", ","),
        (r"(?<=\d) : (?=\d\d\b)", ":"),
        (r"\b([A-Za-z]) \. ([A-Za-z]) \.", r"\1.\2."),
        (r" (?![:;]-?[()DP/])([,.!?;:%)])", r"\1"),  # but not before a smiley
        (r"(?<![:;-])([$£¥(]) ", r"\1"),
        (r'" ?([^"]*?) ?"', r'"\1"'),
        (r"(?<=[a-z]{2}[.!?])(?!com\b|org\b|net\b)(?=[A-Za-z])", " "),
        (r"(?<=[a-z],)(?=[A-Za-z])", " "),
    ]
]
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\bMr\.)(?<!\bMs\.)(?<!\bDr\.)(?<!\bMrs\.)(?<!\b\w\.\w\.)\s+")


def clean(text: str) -> str:
    text = " ".join(text.replace("_comma_", ",").translate(_CHARACTERS).split())
    for pattern, replacement in _DETOKENISE:
        text = pattern.sub(replacement, text)
    return text


def sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text.strip()) if sentence]


def tidy(text: str, max_words: int) -> str:
    """Capitalised and punctuated, and cut to the leading sentences that fit (at least one)."""
    kept: list[str] = []
    for sentence in sentences(re.sub(r"\bi\b", "I", text)):
        if kept and len(" ".join([*kept, sentence]).split()) > max_words:
            break
        kept.append(sentence[0].upper() + sentence[1:])
    text = " ".join(kept)
    return text + "." if text[-1:].isalnum() else text
