"""Estimating and learning from a finished log, for benchmarks/traffic.py."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.sparse import spmatrix
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from traffic_worlds import CONVERSATIONS, NONE, RATED_SHARE, World, build_worlds, draw_prompts, share_of, split_messages

from parl.core.history import alternating
from parl.core.intervals import Interval
from parl.learners.logged import fit_bandit
from parl.proof.on_traffic import MessageEmbedder, Origin, Refits, examples_in, histories_of
from parl.traffic.estimates.credit import stories_of
from parl.traffic.estimates.metric import Metric
from parl.traffic.estimates.policies import Candidate, Estimates, estimate_policies
from parl.traffic.records import THUMBS, Conversation, Decision, Outcome, Traffic

EXPLORE = 0.3
HOLDOUT = 0.2
COVERAGE_LOGS = 200
LEARNING_LOGS = 20
MOST_TURNS = 3  # of a conversation with one outcome for the whole
PENALTIES = (0.3, 1, 3, 10, 30)  # of the ridge regressions that the learner is compared with
STEADY_WORLDS = ("four kinds", "one best prompt", "people's messages")


@dataclass(frozen=True, eq=False)
class Log:
    """A server's log in a world, with all that is needed to score a policy on it."""

    world: World
    traffic: Traffic
    seen: np.ndarray  # the messages that its users draw from
    unseen: np.ndarray

    @property
    def prompts(self) -> Mapping[str, str]:
        """The prompts' texts, by name."""
        return self.traffic.prompts["served"]

    def embedder(self) -> MessageEmbedder:
        """Return an embedder that looks the world's messages up."""
        messages = self.world.messages
        return MessageEmbedder(lambda texts: messages.embeddings[[messages.rows[text] for text in texts]])

    def rows_of(self, decisions: Sequence[Decision]) -> np.ndarray:
        """Return the position of each decision's message."""
        return np.array([self.world.messages.rows[history[-1]["content"]] for history in histories_of(decisions)])

    def true_outcome(self, policy: np.ndarray) -> float:
        """Return the expected outcome of a policy, which is a prompt for each of the world's messages."""
        return float(self.world.late[self.seen, policy[self.seen]].mean())

    def learnt_policy(self) -> np.ndarray:
        """Return what `--from-decisions` learns."""
        bandit = fit_bandit(examples_in(self.traffic, Metric(), 0, self.prompts, self.embedder()), len(self.prompts))
        return bandit.best(self.world.messages.embeddings, np.full(len(self.world.late), NONE))

    def candidate(self, policy: np.ndarray) -> Candidate:
        """Return a policy in the form that the estimator takes."""
        names = list(self.prompts)
        embed = self.embedder()
        return Candidate(
            self.prompts,
            choose=lambda decisions: [names[prompt] for prompt in policy[self.rows_of(decisions)]],
            embed=lambda decisions: embed(histories_of(decisions)),
        )

    def estimate(self, candidate: Candidate) -> Estimates:
        """Return what `evaluate policy --log` estimates."""
        return estimate_policies(self.traffic, stories_of(self.traffic, Metric(), 0), candidate=candidate)


def serve_log(world: World, rng: np.random.Generator, policy: np.ndarray | None = None, most_turns: int = 1) -> Log:
    """Return the log of a server that explores and holds out, around a policy or else around `none`.

    A conversation gets one thumb, whose chance is the mean of its turns' chances.
    """
    names = ["none", *(f"prompt {number}" for number in range(1, world.prompt_count))]
    seen, unseen = split_messages(world, rng)
    is_held_out = rng.random(CONVERSATIONS) < HOLDOUT
    lengths = rng.integers(1, most_turns + 1, CONVERSATIONS)
    conversations = [
        Conversation(str(number), number, held_out, "served", holdout_share=HOLDOUT)
        for number, held_out in enumerate(is_held_out.tolist())
    ]

    numbers = np.repeat(np.arange(CONVERSATIONS), lengths)  # from here on, there is a row for each turn
    rows = rng.choice(seen, len(numbers))
    favoured = np.where(is_held_out[numbers], NONE, NONE if policy is None else policy[rows])
    explore = np.where(is_held_out[numbers], 0, EXPLORE)[:, None]
    probabilities = np.where(np.eye(len(names))[favoured], 1 - explore, explore / (len(names) - 1))
    sent = draw_prompts(probabilities, rng.random(len(rows)))
    arms = np.where(is_held_out[numbers], "holdout", np.where(sent == favoured, "policy", "explore")).tolist()
    decisions = [
        Decision(
            id=str(turn),
            conversation=str(number),
            arm=arms[turn],
            prompt=names[sent[turn]],
            probability=by_prompt[sent[turn]],
            action=[],
            time=number,
            version="served",
            history=alternating([world.messages.texts[rows[turn]]]),
            reply=None,
            probabilities=dict(zip(names, by_prompt, strict=True)),
        )
        for turn, (number, by_prompt) in enumerate(zip(numbers.tolist(), probabilities.tolist(), strict=True))
    ]

    chances = np.where(numbers < CONVERSATIONS // 2, world.early[rows, sent], world.late[rows, sent])
    thumbs = rng.random(CONVERSATIONS) < np.bincount(numbers, chances) / lengths
    rated = np.flatnonzero(rng.random(CONVERSATIONS) < RATED_SHARE).tolist()
    outcomes = [Outcome(str(number), None, THUMBS, float(thumbs[number]), number) for number in rated]
    prompts = {"served": {name: f"The text of {name}." for name in names}}
    return Log(world, Traffic(conversations, decisions, outcomes, prompts), seen, unseen)


def check_intervals(data: Path, seed: int, logs: int = COVERAGE_LOGS) -> None:
    """Print how often the estimates' 95% intervals hold the truth, and how wide they are."""
    found: dict[str, list[tuple[Interval | None, float]]] = defaultdict(list)
    for number in range(logs):
        rng = np.random.default_rng([seed, number])
        world = build_worlds(data, "reported", rng)[STEADY_WORLDS[number % len(STEADY_WORLDS)]]
        best = world.late.argmax(1)
        imperfect = np.where(world.messages.kinds == 0, NONE, best)

        log = serve_log(world, rng)
        estimates = log.estimate(log.candidate(imperfect))
        truth = log.true_outcome(imperfect)
        found["another policy"].append((estimates.estimate, truth))
        found["its gain over the served one"].append(
            (estimates.gain_over.get("served"), truth - log.true_outcome(0 * best))
        )
        for prompt, name in enumerate(log.prompts):
            found["each fixed prompt"].append((estimates.fixed_prompts.get(name), log.true_outcome(0 * best + prompt)))

        learnt = log.learnt_policy()
        found["a policy learnt from the same log"].append(
            (log.estimate(_cross_fitted(log, learnt)).estimate, log.true_outcome(learnt))
        )

        log = serve_log(world, rng, imperfect, MOST_TURNS)
        found["one outcome for 1 to 3 turns"].append(
            (log.estimate(log.candidate(best)).estimate, log.true_outcome(best))
        )

    print(f"Off-policy 95% intervals, from {logs} logs:")
    for name, pairs in found.items():
        given = [(interval, truth) for interval, truth in pairs if interval]
        held = share_of([interval.low <= truth <= interval.high for interval, truth in given])
        width = np.mean([interval.high - interval.low for interval, _ in given])
        error = np.mean([interval.mean - truth for interval, truth in given])
        print(
            f"  {name}: hold {held:.1%}, width {width:.3f}, mean error {error:+.3f}, refused {len(pairs) - len(given)}"
        )


def check_learning(data: Path, seed: int, logs: int = LEARNING_LOGS) -> None:
    """Print the share of the possible gain, on unseen messages, of `--from-decisions` and of ridge regressions."""
    shares: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for number in range(logs):
        rng = np.random.default_rng([seed, number])
        for name, world in build_worlds(data, "reported", rng).items():
            log = serve_log(world, rng)
            policies = {
                "--from-decisions": [log.learnt_policy()],
                "ridge on TF-IDF": _ridge_policies(log, TfidfVectorizer().fit_transform(world.messages.texts)),
                "ridge on the embedding": _ridge_policies(log, world.messages.embeddings),
            }
            one_hot = np.eye(world.prompt_count)
            for learner, variants in policies.items():
                shares[name][learner].append(
                    [world.share_of_gain(log.unseen, one_hot[each[log.unseen]]) for each in variants]
                )

    print(
        f"Share of the possible gain, from {logs} logs. Each ridge has the penalty that turned out best in that world:"
    )
    for name, by_learner in shares.items():
        tables = {learner: np.array(rows) for learner, rows in by_learner.items()}
        cells = (f"{learner} {Interval.of(table[:, table.mean(0).argmax()]):.1%}" for learner, table in tables.items())
        print(f"  {name}: {', '.join(cells)}")


def _cross_fitted(log: Log, policy: np.ndarray) -> Candidate:
    own = log.candidate(policy)
    refits = Refits(log.traffic, Origin.of(log.traffic, Metric(), 0), log.prompts, log.embedder())
    return replace(own, choose_by_refits=lambda decisions: refits.choose(decisions, own.choose))


def _ridge_policies(log: Log, features: np.ndarray | spmatrix) -> list[np.ndarray]:
    """Return, for each penalty, the policy of one regression for each prompt."""
    thumbs = {outcome.conversation: outcome.value for outcome in log.traffic.outcomes}
    rated = [decision for decision in log.traffic.decisions if decision.conversation in thumbs]
    rows = log.rows_of(rated)
    outcomes = np.array([thumbs[decision.conversation] for decision in rated])
    masks = [np.array([decision.prompt == name for decision in rated]) for name in log.prompts]
    # One fit for each prompt takes all the penalties, as equal columns of the target.
    targets = np.tile(outcomes[:, None], len(PENALTIES))
    predictions = [
        Ridge(np.array(PENALTIES)).fit(features[rows[mask]], targets[mask]).predict(features) for mask in masks
    ]
    return list(np.argmax(predictions, axis=0).T)
