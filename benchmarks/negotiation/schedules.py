"""Every fixed schedule against the training partner, on the validation scenarios, in moves and without words.

python -m benchmarks.negotiation.schedules
"""

from itertools import product

import numpy as np
import pandas as pd
import tyro

from parl.core.seeds import derive
from parl.tasks.negotiation import partner
from parl.tasks.negotiation.game import Scenario, worth
from parl.tasks.negotiation.reading import Act, Move, Talk
from parl.tasks.negotiation.strategies import AGENT, DEMANDS, PARTNER, TURNS, Position
from parl.tasks.negotiation.task import Negotiation, scenario_of

BEST_SCHEDULE = ("high", "strong", "soft", "accept")  # as `main` finds it
PROMPTS = (*DEMANDS, "hold", "concede", "ask", "accept")  # `walk` never scores, and `none` has no fixed move


def points_by_schedule(scenario: Scenario, talk: Talk, seed: int) -> np.ndarray:
    """Return the agent's points under each way to go on, with an axis of `PROMPTS` for each turn that is left."""
    turns_left = TURNS - len(talk.moves) // 2
    shape = (len(PROMPTS),) * turns_left
    if deal := talk.deal(AGENT):
        return np.array(worth(deal, scenario.agent))
    if not turns_left or any(move.act is Act.WALK for move in talk.moves):
        return np.array(0)

    moves = _agents_moves(scenario, talk)
    by_move = {move: points_by_schedule(scenario, _exchange(scenario, talk, move, seed), seed) for move in set(moves)}
    return np.stack([np.broadcast_to(by_move[move], shape[1:]) for move in moves])


def _agents_moves(scenario: Scenario, talk: Talk) -> list[Move]:
    proposals = Position(talk, scenario.agent).proposals
    offered = talk.offered_to(AGENT)
    moves = {name: Move(Act.ACCEPT if share == offered else Act.OFFER, share) for name, share in proposals.items()}
    moves["ask"] = Move(Act.ASK)
    moves["accept"] = Move(Act.ACCEPT, offered) if offered else Move(Act.OTHER)
    return [moves[name] for name in PROMPTS]


def _exchange(scenario: Scenario, talk: Talk, move: Move, seed: int) -> Talk:
    """Return the talk after the agent's move and any answer to it."""
    talk = Talk(talk.pool, (*talk.moves, move))
    if move.act is Act.ACCEPT:
        return talk
    answer = partner.choose(talk, scenario.user, np.random.default_rng([seed, len(talk.moves)]))
    if answer.act is Act.ACCEPT:
        answer = Move(Act.ACCEPT, talk.offered_to(PARTNER))
    return Talk(talk.pool, (*talk.moves, answer))


def main(rounds: int = 3) -> None:
    """Play each validation scenario `rounds` times under every schedule, and print the best schedules."""
    scenarios = map(scenario_of, Negotiation().cases("validation"))
    games = list(product(scenarios, range(rounds)))
    total = sum(points_by_schedule(each, Talk(each.pool), derive(each, number)) for each, number in games)
    names = [", ".join(schedule) for schedule in product(PROMPTS, repeat=TURNS)]
    print(pd.Series(np.ravel(total) / len(games), names).nlargest(8).round(2).to_string())


if __name__ == "__main__":
    tyro.cli(main)
