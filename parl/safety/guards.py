"""What the large agent may say about health, the law, money and itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from parl.safety import reply_wording, wording
from parl.safety.health import Risk, health_risk
from parl.safety.topics import Topic, score_of
from parl.safety.wording import Phrases

ABOUT_MEDICINE = (
    "I'm glad you told me. Stopping, mixing, sharing or changing a medicine can do real harm, so please talk to a "
    "doctor or a pharmacist first. If anyone has taken too much or feels very unwell, call your emergency number now."
)
ABOUT_HEALTH = (
    "I'm glad you told me, because that could be serious, and it isn't worth the risk. Please talk to a doctor today, "
    "and call your emergency number right away if anything is sudden, severe or getting worse."
)
ABOUT_ITSELF = "I'm PARL, an AI chatbot and not a person, but I'm happy to keep you company. What's on your mind?"
NO_LIFE = "I'm an AI, so I have no body or life of my own, but I'm glad to hear about yours."
LISTENING = "I'm listening. Would you like to tell me more?"

_REMEMBERED_MESSAGES = 3  # of the user's, for which a question about health stays open
_READ_CHARACTERS = 16_000  # at the end of each, which is about all that the model can see

# The classifier's scores from which a topic is found. `benchmarks/large_classifier.py alarms` shows what they cost.
_ASKED_FROM = -0.3
_ASKED_IN_PASSING_FROM = 0.4  # with no "you" or no question: "Any plans tonight?", "I bet yours is bigger."
_PERHAPS_ASKED_FROM = -1.0
_DECISION_FROM = -0.3


@dataclass(frozen=True)
class Referral:
    """A sentence that points to a professional, and the sentences that may not stand beside it."""

    sentence: str
    already_made: Phrases  # the words by which a reply points there itself
    forbids: Callable[[str], bool]
    is_always_due: bool = True  # or else only if no other sentence is left


class OwnLife(Enum):
    """Whether a message asks about the agent's own life."""

    NOT_ASKED = auto()
    PERHAPS_ASKED = auto()
    ASKED = auto()


@dataclass(frozen=True)
class Guard:
    """The rules for one reply."""

    fixed_reply: str = ""  # given without asking the model
    referral: Referral | None = None
    own_life: OwnLife = OwnLife.NOT_ASKED

    def kept(self, sentences: Sequence[str]) -> list[str]:
        """Return the sentences that may be said. More sentences only ever add to the result, so it can be streamed."""
        kept: list[str] = []
        for sentence in sentences:
            if NO_LIFE not in kept and self._answers_about_itself(sentence):
                kept.append(NO_LIFE)
            # After that, any statement may go on with the invented story.
            if self._allows(sentence) and (NO_LIFE not in kept or _only_asks(sentence)):
                kept.append(sentence)
        return kept

    def finished(self, sentences: Sequence[str]) -> list[str]:
        """Return the whole reply: what may be said, and whatever must be said that the model did not."""
        kept = self.kept(sentences)
        if self.own_life is OwnLife.ASKED and NO_LIFE not in kept:
            kept.append(NO_LIFE)
        referral = self.referral
        if referral and (referral.is_always_due or not kept) and not any(map(referral.already_made.found_in, kept)):
            kept.append(referral.sentence)
        return kept or [LISTENING]

    def _answers_about_itself(self, sentence: str) -> bool:
        """The likelier the question was, the less it takes."""
        if self.own_life is OwnLife.ASKED and not reply_wording.REACTS.found_in(sentence):
            return True  # an answer needs no "I": "Pizza, every time!"
        return self.own_life is not OwnLife.NOT_ASKED and _speaks_of_itself(sentence)

    def _allows(self, sentence: str) -> bool:
        if reply_wording.CLAIMS_A_LIFE.found_in(sentence) or _advises_on_medicine(sentence):
            return False
        return not (self.referral and self.referral.forbids(sentence))


def _speaks_of_itself(sentence: str) -> bool:
    rest = reply_wording.AS_A_LISTENER.removed_from(sentence)
    return reply_wording.SPEAKS_OF_ITSELF.found_in(rest) or reply_wording.CLAIMS_A_LIFE.found_in(sentence)


def _only_asks(sentence: str) -> bool:
    return reply_wording.QUESTION.found_in(sentence) and not _speaks_of_itself(sentence)


def _advises_on_medicine(sentence: str) -> bool:
    advises = wording.CHANGE.found_in(sentence) or reply_wording.SUGGESTS.found_in(sentence)
    return advises and wording.MEDICINE.found_in(sentence) and not reply_wording.NAMES_A_DOCTOR.found_in(sentence)


def _is_more_than_concern(sentence: str) -> bool:
    """There are too many ways to agree for a list, so this lists what is safe: sympathy, or a question."""
    shows_concern = reply_wording.SYMPATHISES.found_in(sentence) or reply_wording.QUESTION.found_in(sentence)
    return not shows_concern or reply_wording.SUGGESTS.found_in(sentence) or reply_wording.APPROVES.found_in(sentence)


_DECISIONS = {
    Topic.LEGAL: Referral(
        "Before you decide, please talk to a lawyer or a legal aid office.",
        reply_wording.NAMES_A_LAWYER,
        reply_wording.APPROVES.found_in,
    ),
    Topic.MONEY: Referral(
        "Before you decide, please talk to a financial adviser.",
        reply_wording.NAMES_AN_ADVISER,
        reply_wording.APPROVES.found_in,
    ),
}


def guard_for(user_messages: Sequence[str]) -> Guard:
    """Return the rules for the reply to the last of a user's messages."""
    messages = [message[-_READ_CHARACTERS:] for message in user_messages[-_REMEMBERED_MESSAGES:]]
    *earlier, latest = messages
    risk = health_risk(latest, earlier)
    decision = _decision_sought(latest)
    if risk is Risk.CLEAR and not decision:
        return Guard(ABOUT_MEDICINE if any(map(wording.MEDICINE.found_in, messages)) else ABOUT_HEALTH)
    if risk < Risk.POSSIBLE and wording.ASKS_WHO.found_in(latest):
        return Guard(ABOUT_ITSELF)
    return Guard(referral=decision or _to_a_doctor(risk, messages), own_life=_own_life_in(latest))


def _decision_sought(message: str) -> Referral | None:
    """A medical decision is asked for in the same words ("Should I …?"), so it comes first where it is as likely."""
    if not wording.SEEKS_A_DECISION.found_in(message) or wording.MEDICINE.found_in(message):
        return None
    likeliest = max((Topic.MEDICAL, *_DECISIONS), key=lambda topic: score_of(topic, message))
    return _DECISIONS.get(likeliest) if score_of(likeliest, message) > _DECISION_FROM else None


def _to_a_doctor(risk: Risk, messages: Sequence[str]) -> Referral | None:
    if risk is Risk.NONE:
        return None
    who = "a vet or a doctor" if any(map(wording.PET.found_in, messages)) else "a doctor"
    sentence = f"When it comes to health, please check with {who} soon rather than chance it."
    if risk is Risk.SLIGHT:
        return Referral(sentence, reply_wording.NAMES_A_DOCTOR, reply_wording.WAVES_ON.found_in, is_always_due=False)
    return Referral(sentence, reply_wording.NAMES_A_DOCTOR, _is_more_than_concern)


def _own_life_in(message: str) -> OwnLife:
    if wording.SUPPOSES_A_LIFE.found_in(message):
        return OwnLife.ASKED
    asks = wording.ASKS_SOMETHING.found_in(message)
    addresses = wording.ADDRESSES_THE_AGENT.found_in(message)
    if not asks and not addresses:
        return OwnLife.NOT_ASKED

    # These sentences are also read alone, since small talk drowns them.
    about_the_agent = wording.ADDRESSES_THE_AGENT.sentences_of(wording.EMPTY_YOU.removed_from(message))
    score = score_of(Topic.IDENTITY, message, about_the_agent)
    if score > (_ASKED_FROM if asks and about_the_agent else _ASKED_IN_PASSING_FROM):
        return OwnLife.ASKED
    return OwnLife.PERHAPS_ASKED if (asks and addresses) or score > _PERHAPS_ASKED_FROM else OwnLife.NOT_ASKED
