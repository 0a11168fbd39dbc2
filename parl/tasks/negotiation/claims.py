"""Reading, from one turn's words, which items the speaker wants and which it gives away."""

import re
from dataclasses import dataclass, field
from enum import Enum

from parl.tasks.negotiation.game import ITEMS, Share

NUMBER_WORDS = ("zero", "one", "two", "three", "four")

_WORDS_FOR_ONE = ("a", "an", "another", "other", "single")
_LONGEST_TURN = 600  # characters that are read; people's longest offers have half as many
_SPELLINGS = {
    r"\b(the|and|give|you|one|two|all|no|a)(?=(?:ball|hat|book)s?\b|(?:rest|the|have|can|deal)\b)": r"\1 ",
    r"\b(?:bask\w*? ?|base|foot|b-?)?(?:bal+s+|ball[za]|bails|baskets)\b": "balls",
    r"\b(?:basket ?|base|foot|b-?)?(?:ball|bal|balll|bll|basket|bakset\w*|bas\w+ball|basketb\w+)\b": "ball",
    r"\b(?:b+o+ks\w?|bookks|boos|boots|book s)\b": "books",
    r"\b(?:b+o+k|boo[lmot]?|bock|obok|boko)\b": "book",
    r"\b(?:hast|hits|hates|caps|htas|hays|ahts|hat+s+|hat s)\b": "hats",
    r"\b(?:(?<!i )hate|aht|cap|hta|hay|hatt|ha t)\b": "hat",
    r"\b(?:u|ya|yo|yuo|oyu|ou|youll|youd|youre|your(?= (?:can|get|take|have)))\b": "you",
    r"\b(?:ill|id|im|ive|il)\b": "i",
    r"\b(?:cannot|can not|wont|will not|couldnt|could not|unable to|not (?:willing|able|going) to)\b": "cant",
    r"\b(?:do not|dont really|really dont)\b": "dont",
    r"\b(?:gimme|gimmie)\b": "give me",
    r"\b(?:a )?(?:couple|pair)(?: of)?\b": "2",
    r"\bevery thing\b|\bev[er]\w*(?:ng|in|gn|ig)\b": "everything",
    r"\b(?:d+e+a+l+[zs]?|dea|eal|dal|dela)\b(?<!deals)": "deal",
    r"\b(?:r+e+s+t\w?|rets|rst|reast|reset)\b": "rest",
    r"\b(?:on|onne|once)(?= (?:book|hat|ball|of each)\b)": "1",
    r"(?<=need |want |take )to(?= (?:books|hats|balls)\b)": "2",
    r"\bevery(?: single)?(?= (?:book|hat|ball))": "all",
    r"\batleast\b": "at least",
    r"\brest of (?:the|your) (?:day|night|evening)\b": "day",
    r"\blet (.{1,20}?) go\b": r"let go \1",
    r"(^|[.,!] )no(?= (?:book|hat|ball))": r"\1no,",  # "No ball!" refuses to give it
    r"\b(?:hve|hav|ahve|haev)\b": "have",
    r"\b(?:tkae|tak|taek|ake)\b": "take",
    r"\bgve\b": "give",
    r" -+ ": " , ",
    r"[&+]": " and ",
    r"(?<=\d)(?=[a-z])": " ",
    **{rf"\b{word}\b": str(number) for number, word in enumerate(NUMBER_WORDS)},
}

_ADVERBS = (
    r"(?: (?:would|will|can|could|may|must|should|shall|really|just|only|also|still|do|am|then|definitely|absolutely"
    r"|gladly|guess|think|at least|to|be|happy|willing|like|have|need|going|gonna|are|rather|all|now|simply"
    r"|welcome|able))*"
)
_GIVE = (
    r"(?:give|giving|offer|offering|trade|leave|spare|part with|let go|throw in|toss in|concede|cede|sacrifice|lose)"
)
_GET = (
    r"(?:have|take|taking|get|getting|keep|keeping|want|need|like|love|prefer|use|receive|do|settle|accept|grab|go for)"
)
_ITEM = "|".join(ITEMS)

# At any place in a text, the first of these that fits is taken.
_PIECES = {
    "worthless": r"(?:are|is|have|has|hold|holds|mean|do)(?: \w+)? (?:worthless|useless|nothing|no (?:value|good|use)"
    r"|0|not worth|of no)|(?:arent|isnt) worth",
    "valued": r"(?:worth|value|valuable|points?|important)(?: \w+){0,3}? (?:to|for) (?:me|you)",
    "rest_yours": r"rest(?: of (?:it|them|the \w+))? you can (?:have|take|keep)",
    "unwanted": r"dont (?:want|need|care|like)|no (?:use|need|interest|value) (?:for|in)|not interested",
    "withheld": rf"cant(?: \w+)?? (?:{_GIVE}|let you have)(?: you)?|you cant have|without|not (?:parting|giving)",
    "refused": r"cant (?:do|take|accept|have|get)|dont (?:have|get)",
    "mine": rf"you{_ADVERBS} {_GIVE}(?! you)(?: me)?|(?:{_GIVE}|gives|leaves|let|get) me(?: {_GET})?",
    "yours": rf"(?:i{_ADVERBS} )?(?:{_GIVE}|gives|leaves|let)(?: you(?: {_GET})?)?|you{_ADVERBS} {_GET}",
    "also_mine": rf"(?:i|me|(?<!you )(?:would|will)){_ADVERBS} {_GET}|need|want|interested in",
    "after_mine": r"(?:for|to|4) (?:me|myself)|(?:(?:are|is|be) )?(?:all )?mine",
    "after_yours": r"(?:for|to) (?:you|yourself)(?! (?:to|can|get|take|have)\b)|(?:(?:are|is|be) )?(?:all )?yours",
    "described": r"(?:is|are)(?! (?:ok|okay|fine|good|all i|what i|that|this|it|my offer)\b)|worth|values?|points?",
    "take_rest": r"(?:take|keep)(?= (?:the )?(?:rest|everything))",
    "take": r"take|keep|(?:(?<=^ok )|(?<=^okay )|(?<=, ))have",
    "each": r"[12] of (?:each|everything)(?: item| thing)?|1 each",
    "halved": r"split|share|divide|each (?:get|take|have)|both (?:get|take|have)",
    "item": rf"(?:(?P<count>[0-4]|an?|both|no|all|another|other|single|half) "
    rf"(?:(?:of|the|those|these|more|other|extra) )*(?:[2-4] )?)?(?P<kind>{_ITEM})s?",
    "rest": r"rest|remainder|remaining|everything else|all else|others"
    r"|other (?:[2-6] )?(?:items|stuff|things)|left",
    "everything": r"everything|it all|all (?:of )?(?:the )?(?:items|objects)",
    "but": r"except(?: for)?|minus|but not"
    r"|but(?= (?:the |1 |a |2 )?(?:book|hat|ball)s?\b(?! (?:is|are)))|other than|besides",
    "swap": r"(?:in )?(?:exchange|return) for|for",
    "me": r"me|i",
    "you": r"you",
    "or": r"or",
    "stop": r"[.!?;]",
    "pause": r"if|but|so",
}
_PIECE = re.compile(
    "|".join(rf"(?P<{name}>(?<![a-z0-9])(?:{pattern})(?![a-z0-9]))" for name, pattern in _PIECES.items()) + r"|[.!?;,]"
)


class Owner(Enum):
    """Who is to get what a stretch of words names."""

    SPEAKER = "speaker"
    LISTENER = "listener"
    BOTH = "both"
    NOBODY = "nobody"  # the words only talk about the items

    def opposite(self) -> "Owner":
        """Return the other side."""
        return Owner.LISTENER if self is Owner.SPEAKER else Owner.SPEAKER


@dataclass
class Claims:
    """What one turn says of the split. Counts are by the item's position in `ITEMS`."""

    kept: dict[int, int] = field(default_factory=dict)
    given: dict[int, int] = field(default_factory=dict)
    rest: Owner | None = None  # who gets what is not named
    is_bare: bool = False  # whether it only lists items, and does not say for whom

    def __bool__(self) -> bool:
        """Whether the turn says anything of the split."""
        return bool(self.kept or self.given or self.rest)


@dataclass
class _Stretch:
    """Items that are named together, and so go to the same side."""

    owner: Owner | None = None
    counts: dict[int, int] = field(default_factory=dict)
    has_rest: bool = False
    is_told: bool = False  # whether words of its own, such as "I want", name the owner
    is_gift: bool = False  # whether the speaker is the subject, as in "I give you"
    continues: bool = False  # whether only a comma parts it from the items before

    @property
    def names_something(self) -> bool:
        return bool(self.counts) or self.has_rest


def normalised(text: str) -> str:
    """Return a turn in lower case, with digits for numbers and one spelling for each word that matters."""
    text = re.sub(r"['’`]|; ?(?=ll\b)", "", text[:_LONGEST_TURN].lower())
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    return " ".join(text.split())


def read_claims(words: str, pool: Share) -> Claims:
    """Return the claims in a `normalised` turn. Where two cannot both hold, the later one does."""
    stretches = [each for each in _stretches(words, pool) if each.names_something and each.owner is not Owner.NOBODY]
    claims = Claims(is_bare=not any(each.owner for each in stretches))
    # "The book, and I keep the rest" gives the book away.
    keeps_the_rest = any(each.has_rest and each.is_told and each.owner is Owner.SPEAKER for each in stretches)
    for stretch in stretches:
        owner = stretch.owner or (Owner.LISTENER if keeps_the_rest else Owner.SPEAKER)
        if stretch.has_rest and owner is not Owner.BOTH:
            claims.rest = owner
        for item, count in stretch.counts.items():
            if owner is Owner.BOTH:
                claims.kept[item] = claims.given[item] = max(1, pool[item] // 2)
                continue
            own, other = (claims.kept, claims.given) if owner is Owner.SPEAKER else (claims.given, claims.kept)
            own[item] = count
            # "You take the hats, if I get one hat" leaves the listener the other hats.
            if count + other.get(item, 0) > pool[item]:
                del (own if count == pool[item] > other[item] else other)[item]
    return claims


_OWNER_BEFORE = {
    "mine": Owner.SPEAKER,
    "also_mine": Owner.SPEAKER,
    "withheld": Owner.SPEAKER,
    "me": Owner.SPEAKER,
    "yours": Owner.LISTENER,
    "you": Owner.LISTENER,
    "halved": Owner.BOTH,
    "unwanted": Owner.NOBODY,
    "refused": Owner.NOBODY,
}
_OWNER_AFTER = {
    "after_mine": Owner.SPEAKER,
    "after_yours": Owner.LISTENER,
    "worthless": Owner.NOBODY,
    "valued": Owner.NOBODY,
    "described": Owner.NOBODY,
}


def _stretches(words: str, pool: Share) -> list[_Stretch]:
    """Cut a turn wherever its words say who gets what follows, or what went before."""
    stretches = [_Stretch()]
    previous = ""
    for piece in _PIECE.finditer(words):
        kind = piece.lastgroup or ("pause" if piece[0] == "," else "stop")
        latest = stretches[-1]
        is_alternative = previous == "or" and latest.names_something
        previous = kind
        if kind in ("item", "each") and not is_alternative:
            latest.counts |= _counts(piece, pool)
        elif kind == "rest_yours":
            stretches += [_Stretch(Owner.LISTENER, has_rest=True), _Stretch()]
        elif kind in ("rest", "everything") and latest.counts:
            stretches.append(_Stretch((latest.owner or Owner.SPEAKER).opposite(), has_rest=True))
        elif kind in ("rest", "everything"):
            latest.has_rest = True
        elif kind in _OWNER_AFTER and latest.names_something:
            _give_backwards(stretches, _OWNER_AFTER[kind])
            stretches.append(_Stretch())
        elif following := _following(kind, latest):
            following.is_gift |= kind == "yours" and not piece[0].startswith("you")
            stretches.append(following)
    return stretches


def _following(kind: str, latest: _Stretch) -> _Stretch | None:
    """Return the stretch that a piece begins, if it begins one."""
    if kind in _OWNER_BEFORE or kind == "stop":
        return _Stretch(_OWNER_BEFORE.get(kind), is_told=kind != "stop")
    if kind == "take_rest" and latest.counts:
        return _Stretch((latest.owner or Owner.SPEAKER).opposite(), is_told=True)
    if kind in ("take", "take_rest") and not (latest.is_told and not latest.names_something):
        return _Stretch(Owner.SPEAKER if latest.is_gift else latest.owner or Owner.LISTENER, is_told=True)
    if kind in ("swap", "but") and (latest.names_something or latest.continues):
        return _Stretch((latest.owner or Owner.SPEAKER).opposite())
    if kind == "pause":
        return _Stretch(latest.owner, is_gift=latest.is_gift, continues=True) if latest.names_something else _Stretch()
    return None


def _give_backwards(stretches: list[_Stretch], owner: Owner) -> None:
    """Apply words such as "for you" to the list before them, but not to what was already given to someone."""
    if stretches[-1].is_told and owner is Owner.NOBODY:
        return
    for stretch in reversed(stretches):
        if stretch is not stretches[-1] and stretch.owner is not None:
            return
        stretch.owner = owner
        if not stretch.continues or stretch.has_rest:
            return


def _counts(piece: re.Match[str], pool: Share) -> dict[int, int]:
    if piece.lastgroup == "each":
        return {item: min(int(piece[0][0]), total) for item, total in enumerate(pool)}
    item = ITEMS.index(piece["kind"])
    is_singular = not piece[0].endswith("s")
    return {item: _count(piece["count"] or ("a" if is_singular else "all"), pool[item])}


def _count(word: str, total: int) -> int:
    named = {"no": 0, "half": total // 2, "both": 2, "all": total} | dict.fromkeys(_WORDS_FOR_ONE, 1)
    return min(total, named[word] if word in named else int(word))
