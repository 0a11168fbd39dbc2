"""The deal reader: from a dialogue's words alone to each turn's move, and to the deal that both sides accepted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from parl.tasks.negotiation.claims import Claims, Owner, normalised, read_claims
from parl.tasks.negotiation.game import Share, rest

_YES = re.compile(
    r"\b(?:deal|ok\w*|k|kk|yes|yea|yeah|yep|yup|sure|fine|agreed?|alright|all right|accept\w*|works?|great"
    r"|good(?! (?:try|luck|morning|afternoon|evening|day))|perfect|done|cool|awesome|excellent|correct|sold|fair"
    r"|thanks?|got it|do (?:that|it)|take (?:that|it)|(?:live|go) with (?:that|it)|reasonable|doable|agreeable"
    r"|very well|all yours|will do|no problem|allow that|like th(?:at|e sound)|settle|beautiful|wonderful"
    r"|will have to do|shake on it|on board|they are yours|go for it|you win)\b"
)
_NO = re.compile(
    r"\b(?:no(?! (?:problem|prob|worries))|nope|nah|not(?! a problem)|cant|dont|doesnt|isnt|wouldnt|never"
    r"|bad|terrible|awful|unfair|hate|better (?:deal|offer)"
    r"|(?:need|want|at least)(?: \w+){1,3} (?:items?|things?|objects?)|need something)\b"
)
_NO_DEAL = re.compile(r"\bno (?:deal|agreement)\b|\bwalk(?:ing)? away\b")
_QUESTION = re.compile(r"\b(?:what|whats|which)\b(?! (?:about|if)\b)")
_QUESTION_CLAUSE = re.compile(r"[^.,!?]*\?")
_ONLY_THE_REST = re.compile(r"\b(?:rest|remain\w*|else|others?|left)\b")  # as against "I want everything"
_IN_ADDITION = re.compile(
    r"\b(?:too|also|as well|throw in|toss in|add|another|more|extra|as long as|in that case|to go with)\b"
    r"|^(?:ok\w*,? )?(?:and|but)\b"
)
_SOME_OF = re.compile(r"\bat least\b|\b1 of (?:the|those|your)\b|\b(?:can|could) i (?:have|get) 1\b")
_JUST = re.compile(r"\b(?:just|only)\b")
_THEIR_OFFER = re.compile(r"\b(?:your (?:first|in\w*al|original|previous|earlier|last)|to yours|you originally)\b")
_CLAUSE_END = re.compile(r"\bbut\b|[.!] (?=\w)")
_RELENTS = re.compile(
    r"^ ?(?:ok\w*|deal|fine|sounds good)\b|(?<!no), deal\W*$"
    r"|\b(?:i (?:will |can |guess i )?(?:agree|accept|do|live with)|works for me|will do|(?:its|we have) a deal)\b"
)
_REMEMBERED_TURNS = 50_000


class Act(Enum):
    """What a turn does."""

    OFFER = "offer"
    ACCEPT = "accept"
    REFUSE = "refuse"
    WALK = "walk"
    ASK = "ask"
    OTHER = "other"


@dataclass(frozen=True)
class Move:
    """A turn's act. An offer or an acceptance also has the share that its speaker would get."""

    act: Act
    share: Share | None = None


@dataclass(frozen=True)
class Talk:
    """The moves of a dialogue so far. Side 0 made the first, and the sides take turns."""

    pool: Share
    moves: tuple[Move, ...] = ()

    def offers(self, side: int) -> list[Share]:
        """Return the shares that a side has asked for, oldest first."""
        return [move.share for move in self.moves[side::2] if move.act is Act.OFFER and move.share]

    def offered_to(self, side: int) -> Share | None:
        """Return what a side would get by accepting: only the latest offer stands, and only if the other made it."""
        turn = self._latest(Act.OFFER, Act.ACCEPT)
        return None if turn is None or turn % 2 == side else self._share_at(turn, side)

    def on_the_table(self, side: int) -> Share | None:
        """Return a side's share under the latest offer, whoever made it."""
        turn = self._latest(Act.OFFER, Act.ACCEPT)
        return None if turn is None else self._share_at(turn, side)

    def deal(self, side: int) -> Share | None:
        """Return a side's share under the latest offer that was accepted, unless someone then walked away."""
        turn = self._latest(Act.ACCEPT, Act.WALK)
        return None if turn is None else self._share_at(turn, side)

    def then(self, text: str) -> "Talk":
        """Return the talk after one more turn."""
        side = len(self.moves) % 2
        table = self.on_the_table(side)
        theirs = self.offers(1 - side)
        setting = _Setting(
            self.pool,
            table,
            their_offer=rest(self.pool, theirs[-1]) if theirs else None,
            may_accept=self.offered_to(side) is not None,
            is_agreed=table is not None and table == self.deal(side),
        )
        return Talk(self.pool, (*self.moves, _read_move(text, setting)))

    def _latest(self, *acts: Act) -> int | None:
        return max((turn for turn, move in enumerate(self.moves) if move.act in acts), default=None)

    def _share_at(self, turn: int, side: int) -> Share | None:
        share = self.moves[turn].share
        return share if share is None or turn % 2 == side else rest(self.pool, share)


class _Setting(NamedTuple):
    """What a turn's meaning depends on, beside its words. Shares are its speaker's."""

    pool: Share
    table: Share | None  # under the latest offer, whoever made it
    their_offer: Share | None  # under the other side's latest offer, which it has not taken back
    may_accept: bool  # whether those two are the same offer, so that a plain yes is enough
    is_agreed: bool


def read_talk(turns: Sequence[str], pool: Share) -> Talk:
    """Return the moves that some alternating turns make."""
    talk = Talk(pool)
    for text in turns:
        talk = talk.then(text)
    return talk


@lru_cache(maxsize=_REMEMBERED_TURNS)
def _read_move(text: str, setting: _Setting) -> Move:
    words = normalised(text)
    claims = read_claims(words, setting.pool)
    if claims:
        share = _proposed(words, claims, setting)
        accepts = share == setting.their_offer and not _says_no(words)
        return Move(Act.ACCEPT if accepts else Act.OFFER, share)
    if _NO_DEAL.search(words):
        return Move(Act.WALK)
    if _says_no(words):
        return Move(Act.REFUSE)
    is_yes = bool(_YES.search(_QUESTION_CLAUSE.sub("", words)))  # not "Is that your best deal?"
    if is_yes and setting.their_offer and _THEIR_OFFER.search(words):
        return Move(Act.ACCEPT, setting.their_offer)
    if _QUESTION.search(words):
        return Move(Act.ASK)
    return Move(Act.ACCEPT, setting.table) if is_yes and setting.may_accept else Move(Act.OTHER)


def _says_no(words: str) -> bool:
    """Whether a turn refuses. "Not great, but ok" does not."""
    *_, ending = _CLAUSE_END.split(words)
    return bool(_NO.search(ending if _RELENTS.search(ending) else words))


def _proposed(words: str, claims: Claims, setting: _Setting) -> Share:
    """Return the share that a turn's claims would give its speaker."""
    pool = setting.pool
    table = setting.table
    if not (claims.kept or claims.given or _ONLY_THE_REST.search(words)):
        return pool if claims.rest is Owner.SPEAKER else rest(pool, pool)
    if table is None:
        return _share(claims, pool, table, amends=False)

    # "Fine, I take the hats" names only a part of the share that it agrees to.
    says_yes = bool(_YES.search(words)) and not _says_no(words)
    agrees = setting.is_agreed or (setting.may_accept and says_yes and not _JUST.search(words))
    if agrees and _fits(claims, pool, table):
        return table
    share = _share(claims, pool, table, _amends(words, claims, table))
    if claims.is_bare and setting.may_accept:
        # "How about two hats?", after a demand for three, is about the listener's share.
        turned = rest(pool, share)
        if _distance(turned, table) < _distance(share, table) and (says_yes or turned != table):
            return turned
    return share


def _amends(words: str, claims: Claims, table: Share) -> bool:
    """Whether a turn names only what it would change in the offer on the table, as "I need at least one hat" does."""
    names_one_kind = len(claims.kept) == 1 and not claims.given
    wants_more = any(count > table[item] for item, count in claims.kept.items())
    return bool(_IN_ADDITION.search(words) or (names_one_kind and wants_more and _SOME_OF.search(words)))


def _distance(one: Share, other: Share) -> int:
    """Return how many items would change hands between two splits."""
    return sum(abs(first - second) for first, second in zip(one, other, strict=True))


def _fits(claims: Claims, pool: Share, share: Share) -> bool:
    """Whether the claims say no more than that the speaker gets this share."""
    if claims.rest and (claims.kept or claims.given):
        return _share(claims, pool, share, amends=False) == share
    keeps = all(share[item] == count for item, count in claims.kept.items())
    return keeps and all(pool[item] - share[item] == count for item, count in claims.given.items())


def _share(claims: Claims, pool: Share, on_the_table: Share | None, amends: bool) -> Share:
    """Return the speaker's share. What is not named goes to the side for which nothing is named."""
    if on_the_table and not (claims.kept or claims.given):
        return on_the_table  # "And I get the rest?"
    share = []
    for item, total in enumerate(pool):
        kept = claims.kept.get(item)
        given = claims.given.get(item)
        if kept is not None:
            share.append(kept)
        elif given is not None:
            share.append(total - given)
        elif claims.rest:
            share.append(total if claims.rest is Owner.SPEAKER else 0)
        elif on_the_table and (amends or (claims.kept and claims.given)):
            share.append(on_the_table[item])
        else:
            share.append(0 if claims.kept else total)
    return tuple(share)
