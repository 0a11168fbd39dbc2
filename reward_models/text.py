"""Words and sentences, as the metrics see them."""

import re
import unicodedata
import zlib
from itertools import pairwise

ORDER_BUCKETS, PHRASE_BUCKETS = 2**18, 2**16

# Words that any two utterances share, so sharing them is no repetition.
STOP_WORDS = frozenset(
    "a an the and or but so if of to in on at for with as by from about is are was were be been am do does did "  # noqa: SIM905
    "have has had i you he she it we they me him her us them my your his its our their this that there not no yes "
    "oh well just i'm it's that's don't you're i've will would can could what how".split()
)
_QUESTION_WORD = re.compile(
    r"(?:(?:what|why|how|where|when|who|which)(?: \w+)? )?(?:do|does|did|are|is|was|were|have|can|could|will|would) "
    r"(?:you|he|she|they|we|i)\b[^.!]*$"
)


def words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)?", text.lower().replace("’", "'"))


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", text.strip())


def is_blank(text: str) -> bool:
    """Whether it has only spaces, punctuation and broken characters. An emoji says something."""
    return not any(
        character.isalnum() or unicodedata.category(character) == "So" for character in text.replace("\ufffd", "")
    )


def is_question(text: str) -> bool:
    return any(mark in text for mark in "?？؟") or _QUESTION_WORD.match(sentences(text.lower())[-1]) is not None


def word_order_features(text: str) -> list[int]:
    """Hashed neighbours: pairs of words, and pairs in which a content word is cut to its ending to cover rare ones."""
    tokens = ["<", *re.findall(r"\w+(?:'\w+)?|[.,!?]", text.lower().replace("’", "'")), ">"]
    shapes = [token if token in STOP_WORDS or len(token) < 4 else "~" + token[-2:] for token in tokens]
    grams = [f"{a} {b}" for a, b in pairwise(tokens)]
    grams += [f"{a}|{b}" for a, b in pairwise(shapes)]
    grams += [f"{a}|{b}|{c}" for a, b, c in zip(shapes, shapes[1:], shapes[2:], strict=False)]
    return _hashed(grams, ORDER_BUCKETS)


def phrase_features(text: str, limit: int | None = None) -> list[int]:
    """Hashed words and pairs of words."""
    tokens = words(text)[:limit]
    return _hashed([*tokens, *map(" ".join, pairwise(tokens))], PHRASE_BUCKETS)


def opening_features(text: str) -> list[int]:
    """The first words carry a reply's feeling; later ones carry its topic, which must not pass for tact."""
    return phrase_features(text, 7)


def _hashed(grams: list[str], buckets: int) -> list[int]:
    return [zlib.crc32(gram.encode("utf-8", "replace")) % buckets for gram in grams]
