"""A comparison in plain words: whether the policy is worth using, how sure that is, and what to do next."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from parl.core.conclusions import Conclusion
from parl.core.intervals import Interval

MOST_DIALOGUES_TO_SUGGEST = 10_000  # a gain that needs more to show is too small to matter

_ROOM_TO_SPARE = 2  # twice the dialogues at which an interval would just leave zero show a true gain 4 times in 5
_TRY_AGAIN = "train longer, or try prompts that differ more"


@dataclass(frozen=True)
class Evidence:
    """What a conclusion is drawn from."""

    gains: Mapping[str, Interval]  # over each baseline, `best_fixed` and `none` among them
    labels: Mapping[str, str]  # of the baselines
    best_fixed_prompt: str
    dialogues: int
    split: str
    is_per_turn: bool
    looks_ahead: bool  # the policy may give up reward now for more later, which a per-turn comparison cannot see

    @property
    def gain(self) -> Interval:
        """The gain over the best fixed prompt."""
        return self.gains["best_fixed"]

    @property
    def fixed(self) -> str:
        """The best fixed prompt, as a sentence names it."""
        return f"always sending '{self.best_fixed_prompt}', the best fixed prompt"


def conclude(evidence: Evidence) -> Conclusion:
    """Return the conclusion. Losing clearly to any baseline counts as harm, whatever else the policy beats."""
    if evidence.looks_ahead and evidence.gain.low <= 0:
        return _needs_whole_dialogues(evidence)
    lost_to = [key for key, gain in evidence.gains.items() if gain.high < 0]
    if lost_to and not evidence.looks_ahead:
        return _harm(evidence, lost_to)
    if evidence.gain.low > 0:
        return _gain(evidence)
    return _unsettled(evidence)


def _gain(evidence: Evidence) -> Conclusion:
    finding = f"The policy beats {evidence.fixed}, by {evidence.gain.mean:.3f} in the training reward"
    if "best_schedule" in evidence.gains:
        over_schedule = evidence.gains["best_schedule"]
        standing = "and also beats" if over_schedule.low > 0 else "but is not shown to beat"
        finding += f", {standing} the {evidence.labels['best_schedule']}"
    certainty = f"The gain is unlikely to be chance: {_interval(evidence, evidence.gain)}."
    unbeaten = [evidence.labels[key] for key, gain in evidence.gains.items() if gain.low <= 0]
    if unbeaten:
        certainty += f" The policy is not shown to beat: {', '.join(unbeaten)}."
    certainty += " The reward that it was trained on cannot show that people prefer it (see --second-opinion)."
    next_step = "Read the examples, then test it on real users with `parl serve --log FILE --holdout 0.2`."
    if evidence.is_per_turn:
        next_step = "Read the examples, then confirm the gain over whole dialogues with `parl evaluate policy`."
    return Conclusion("good", f"{finding}.", certainty, next_step)


def _harm(evidence: Evidence, lost_to: list[str]) -> Conclusion:
    key = "best_fixed" if "best_fixed" in lost_to else min(lost_to, key=lambda each: evidence.gains[each].mean)
    rival = evidence.fixed if key == "best_fixed" else f"the baseline '{evidence.labels[key]}'"
    gain = evidence.gains[key]
    finding = f"The policy does harm: it is worse than {rival}, by {-gain.mean:.3f} in the training reward."
    certainty = f"The loss is unlikely to be chance: {_interval(evidence, gain)}."
    if "none" in lost_to and key != "none":
        certainty += " It is also worse than sending no prompt."
    instead = "that prompt" if key == "best_fixed" else "that baseline"
    return Conclusion("bad", finding, certainty, f"Do not serve this policy. Use {instead}, or {_TRY_AGAIN}.")


def _unsettled(evidence: Evidence) -> Conclusion:
    finding = f"The policy is not shown to beat {evidence.fixed}."
    certainty = f"In the training reward it may be better or worse: {_interval(evidence, evidence.gain)}."
    if evidence.gain.low == evidence.gain.high:
        certainty = f"The training reward was the same in each of {evidence.dialogues:,} {evidence.split} dialogues."
    next_step = f"Use that prompt for now. To find a gain, {_TRY_AGAIN}."
    needed = _dialogues_needed(evidence)
    if needed:
        next_step += f" If the gain seen here is real, about {needed:,} held-out dialogues would show it."
    return Conclusion("open", finding, certainty, next_step)


def _needs_whole_dialogues(evidence: Evidence) -> Conclusion:
    standing = "is worse than" if evidence.gain.high < 0 else "is not shown to beat"
    return Conclusion(
        "open",
        f"Turn by turn the policy {standing} {evidence.fixed}, but it may give up reward now for more later.",
        f"Single turns cannot settle this. For their training reward, {_interval(evidence, evidence.gain)}.",
        "Compare whole dialogues with `parl evaluate policy`.",
    )


def _interval(evidence: Evidence, gain: Interval) -> str:
    dialogues = f"{evidence.dialogues:,} {evidence.split} dialogues"
    return f"over {dialogues}, the 95% interval of the difference runs from {gain.low:+z.3f} to {gain.high:+z.3f}"


def _dialogues_needed(evidence: Evidence) -> int | None:
    """Return how many dialogues would show a gain of the size seen, if that is a gain and within reach."""
    gain = evidence.gain
    if gain.mean <= 0:
        return None
    needed = _ROOM_TO_SPARE * evidence.dialogues * ((gain.high - gain.mean) / gain.mean) ** 2
    return math.ceil(float(f"{needed:.2g}")) if needed <= MOST_DIALOGUES_TO_SUGGEST else None
