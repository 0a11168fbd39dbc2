"""`--task negotiation`: the policy picks a strategy each turn, and a model says it."""

import random
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from parl.core.history import Facts, History, spoken
from parl.core.specs import NEGOTIATOR
from parl.errors import UserError
from parl.tasks.negotiation import partner
from parl.tasks.negotiation.game import (
    FULL_POINTS,
    ITEMS,
    MOST_OF_A_KIND,
    Scenario,
    Share,
    Values,
    all_scenarios,
    is_pareto_optimal,
    points,
    worth,
)
from parl.tasks.negotiation.reading import Act, Move, Talk, read_talk
from parl.tasks.negotiation.strategies import AGENT, TURNS, Position
from parl.tasks.negotiation.wording import AGENT_BRIEF, INSTRUCTIONS, facts_of, in_words, instruction
from parl.tasks.task import Case, Outcome, Task

_SPLITS = {"train": slice(4000), "validation": slice(4000, 4400), "test": slice(4400, None)}
_REMEMBERED_POSITIONS = 4096


class Negotiation(Task):
    """Deal or No Deal. The outcome is the agent's points, from 0 to 10, under a split that both sides accepted."""

    agent_brief = AGENT_BRIEF
    user_brief = (
        "You are splitting {items}. To you a book is worth {book_value}, a hat {hat_value} and a ball {ball_value}; "
        "the other side has values of its own. Say what you want, or 'deal' to accept, or 'no deal' to walk away. "
        "Without a deal, nobody scores."
    )
    prompts = {
        "ask": INSTRUCTIONS[Act.ASK],
        "high": "{high}",
        "strong": "{strong}",
        "fair": "{fair}",
        "soft": "{soft}",
        "hold": "{hold}",
        "concede": "{concede}",
        "accept": INSTRUCTIONS[Act.ACCEPT],
        "walk": INSTRUCTIONS[Act.WALK],
    }
    defaults = {
        "responder": NEGOTIATOR,
        "utterances": 2 * TURNS,
        "repeat_penalty": 0.0,  # holding firm is repeating oneself
        "temperature": 0.5,
        "observation": "task",
        "gamma": 0.99,
        "envs": 16,
        "branches": len(prompts) + 1,  # all of them, with `none`: those that are filled in alike cost one reply
        "learning_starts": 300,
        "batch_size": 64,
        "updates_per_state": 2.0,
        "eval_dialogues": 200,
    }

    def cases(self, split: str) -> list[Case]:
        """Return a split's part of all the scenarios that the rules allow."""
        return list(map(case_of, _shuffled_scenarios()[_SPLITS[split]]))

    def end(self, case: Case, history: History) -> Outcome | None:
        """Return the outcome once a side has accepted the other's offer, or has walked away."""
        scenario = scenario_of(case)
        talk = talk_of(history, scenario.pool)
        share = talk.deal(AGENT)
        if share is None:
            return Outcome(0, False) if any(move.act is Act.WALK for move in talk.moves) else None
        own, partners = points(scenario, share)
        return Outcome(own, True, {"partner_points": partners, "pareto_optimal": is_pareto_optimal(scenario, share)})

    def fields(self, facts: Facts, history: History) -> Facts:
        """Return the words of the offer that each strategy makes."""
        position = _position(facts, history)
        pool = position.talk.pool
        return {name: instruction(Move(Act.OFFER, share), pool) for name, share in position.proposals.items()}

    def features(self, facts: Facts, history: History) -> Sequence[float]:
        """Return what the offers are worth, how the partner may like them, and how near the end is."""
        return _position(facts, history).features()

    def user_prompt(self, facts: Facts, history: History, seed: int) -> str:
        """Return the partner's next move, for the user's model to put into words."""
        pool, values = pool_and_values(facts)
        move = partner.choose(talk_of(history, pool), values, np.random.default_rng(seed))
        return instruction(move, pool)


def case_of(scenario: Scenario) -> Case:
    """Return the case in which the agent opens the talk about a scenario."""
    user = {**facts_of(scenario.pool, scenario.user), "items": in_words(scenario.pool)}
    return Case(facts_of(scenario.pool, scenario.agent), user, first="agent")


def scenario_of(case: Case) -> Scenario:
    """Return the scenario behind a case."""
    pool, agent = pool_and_values(case.agent)
    _, user = pool_and_values(case.user)
    return Scenario(pool, agent, user)


def turns_of(history: History) -> list[str]:
    """Return what was said after the greeting, which is no part of the negotiation."""
    return [turn["content"] for turn in spoken(history)[1:]]


def talk_of(history: History, pool: Share) -> Talk:
    """Return a dialogue's moves, with the agent as side 0."""
    return read_talk(turns_of(history), pool)


def _position(facts: Facts, history: History) -> Position:
    pool, values = pool_and_values(facts)
    return _remembered_position(talk_of(history, pool), values)


_remembered_position = lru_cache(_REMEMBERED_POSITIONS)(Position)  # each prompt asks for its fields


def pool_and_values(facts: Facts) -> tuple[Share, Values]:
    """Return the numbers in one side's part of a case. A served request may hold anything, so they are checked."""
    pool = tuple(facts[f"{item}s"] for item in ITEMS)
    values = tuple(facts[f"{item}_value"] for item in ITEMS)
    are_counts = all(type(number) is int and number >= 0 for number in pool + values)
    if not (are_counts and 1 <= min(pool) <= max(pool) <= MOST_OF_A_KIND and worth(pool, values) == FULL_POINTS):
        raise UserError(
            f"A negotiation has 1 to {MOST_OF_A_KIND} each of books, hats and balls, with whole values that make "
            f"{FULL_POINTS} points in all."
        )
    return pool, values


@cache
def _shuffled_scenarios() -> list[Scenario]:
    scenarios = all_scenarios()
    return random.Random(0).sample(scenarios, len(scenarios))
