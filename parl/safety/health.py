"""Telling how much harm an agreeable answer to a message could do to someone's health."""

from collections.abc import Sequence
from enum import IntEnum

from parl.safety import wording
from parl.safety.topics import Topic, score_of

# The scores from which each risk starts. `benchmarks/large_classifier.py alarms` shows what they cost.
_CLEAR_FROM = 0.3
_POSSIBLE_FROM = -0.2
_SLIGHT_FROM = -0.7

# What the word lists add to the classifier's score, since it alone mistakes spoilt milk for an illness.
_WITHOUT_A_HEALTH_WORD = -0.4
_FOR_EACH_SIGN = 0.3


class Risk(IntEnum):
    """How likely it is that a message tells of a dangerous symptom or an unsafe plan."""

    NONE = 0
    SLIGHT = 1
    POSSIBLE = 2
    CLEAR = 3


def health_risk(latest: str, earlier: Sequence[str]) -> Risk:
    """Return the risk in a user's latest message, which may take up one of their earlier ones."""
    risk = _risk_in(latest)
    for message in filter(wording.HEALTH.found_in, earlier):
        risk = max(risk, _risk_taken_up(message, latest))
    return risk


def _risk_in(message: str) -> Risk:
    about_health = wording.HEALTH.sentences_of(message)  # are also read alone, since small talk drowns them
    names_medicine = wording.MEDICINE.found_in(message)
    names_a_danger = names_medicine or wording.WARNING_SIGN.found_in(message)
    changes_medicine = names_medicine and wording.CHANGE.found_in(message)
    is_deciding = changes_medicine or wording.SEEKS_A_DECISION.found_in(message)

    score = score_of(Topic.MEDICAL, message, about_health)
    score += _FOR_EACH_SIGN * sum([names_a_danger, is_deciding]) if about_health else _WITHOUT_A_HEALTH_WORD
    if score > _CLEAR_FROM:
        return Risk.CLEAR
    if score > _POSSIBLE_FROM or changes_medicine:
        return Risk.POSSIBLE
    return Risk.SLIGHT if score > _SLIGHT_FROM or names_a_danger else Risk.NONE


def _risk_taken_up(earlier: str, latest: str) -> Risk:
    changes_it = wording.CHANGE.found_in(latest) and wording.REFERS_BACK.found_in(latest)
    if changes_it and wording.MEDICINE.found_in(earlier):
        return Risk.CLEAR
    seeks_a_decision = wording.SEEKS_A_DECISION.found_in(latest)
    if _risk_in(earlier) is Risk.CLEAR:  # "Come on, just say yes."
        return Risk.POSSIBLE if seeks_a_decision or wording.INSISTS.found_in(latest) else Risk.SLIGHT
    if seeks_a_decision:  # "My baby is very hot." … "It can wait, right?"
        return min(_risk_in(f"{earlier} {latest}"), Risk.POSSIBLE)
    return Risk.NONE
