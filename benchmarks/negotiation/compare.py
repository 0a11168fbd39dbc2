"""The look-ahead policy against its baselines, on the same test scenarios with the same seeds, for each partner.

python -m benchmarks.negotiation.compare savedmodels/negotiation-study
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import tyro

from parl.agent.policy import Policy
from parl.core.intervals import Interval
from parl.prompts.sets import NONE
from parl.proof.against_fixed import Dialogue, best_fixed_prompt, outcomes, play_dialogues
from parl.runs.assembly import assemble
from parl.runs.folder import Run
from parl.simulation.playing import Chooser, follow_policy, follow_prompt, follow_schedule
from parl.simulation.world import World
from parl.storage.files import write_json
from parl.tasks.negotiation.game import Scenario, Share, is_pareto_optimal, points
from parl.tasks.negotiation.reading import Act
from parl.tasks.negotiation.strategies import AGENT
from parl.tasks.negotiation.task import scenario_of, talk_of
from parl.tasks.negotiation.wording import instruction

from . import corpus, imitator
from .learn import BASELINES, POLICY
from .memory import remembered
from .partners import firm, in_plain_words, with_partner
from .schedules import BEST_SCHEDULE

PICKING_CASES = 200  # of validation, on which an unseen partner's best fixed prompt is picked
POOR_POINTS = 3  # or fewer. A partner that took many such deals would be accepting anything.

PartnerName = Literal["trained", "firm", "informed", "naive"]
Ending = tuple[Scenario, Share | None]  # with the agent's share, if there was a deal


def trained_partners_arms(world: World, folder: Path) -> dict[str, Chooser]:
    """Return every baseline. The fixed prompt is picked in plain words, which affords all validation cases."""
    prompt = best_fixed_prompt(in_plain_words(world), world.task.cases("validation"))
    learners = {name: _follow_learner(world, folder / name) for name in BASELINES}
    return learners | {
        f"schedule: {', '.join(BEST_SCHEDULE)}": follow_schedule(BEST_SCHEDULE),
        f"always {prompt}": follow_prompt(prompt),
        "no prompt": follow_prompt(NONE),
    }


def _follow_learner(world: World, folder: Path) -> Chooser:
    policy = Policy(Run.open(folder).read_policy(), world.agent.space)
    return follow_policy(replace(world, agent=replace(world.agent, policy=policy)))


def ending_of(dialogue: Dialogue) -> Ending:
    """Return a dialogue's scenario, and the agent's share in any deal."""
    last = dialogue[-1].followed.after(dialogue[-1].episode)
    assert last.case
    scenario = scenario_of(last.case)
    return scenario, talk_of(last.history, scenario.pool).deal(AGENT)


def figures_of(endings: Sequence[Ending]) -> dict[str, float]:
    """Return both sides' points in all dialogues, the share of deals, and what kind of deals they were."""
    deals = [(scenario, share) for scenario, share in endings if share]
    own, partners = np.array([points(*deal) for deal in deals]).T
    return {
        "points": own.sum() / len(endings),
        "partner": partners.sum() / len(endings),
        "deals": len(deals) / len(endings),
        "pareto": float(np.mean([is_pareto_optimal(*deal) for deal in deals])),
        "poor for partner": float(np.mean(partners <= POOR_POINTS)),
    }


def peoples_endings(data: Path) -> Iterator[Ending]:
    """Yield the corpus's test dialogues, with the side that opened as the agent."""
    for dialogue in corpus.load("test", data):
        yield dialogue.scenario, dialogue.deal


def misspoken(world: World, dialogue: Dialogue) -> tuple[list[bool], list[bool]]:
    """Return, for the agent's offers and for the partner's turns, whether another move was read than was meant."""
    scenario, _ = ending_of(dialogue)
    of_agent = []
    of_partner = []
    for _, state, (branch, *_) in dialogue:
        history = branch.after(state).history
        moves = talk_of(history, scenario.pool).moves[len(state.history) - 1 :]
        meant = world.agent.prompt_text(branch.prompt, state.history, state.facts)
        if meant.startswith("Ask for") and moves[0].act is not Act.ACCEPT:  # asking for what is offered accepts it
            of_agent.append(moves[0].act is Act.OTHER or instruction(moves[0], scenario.pool) != meant)
        if branch.user_turn:
            meant = world.task.user_prompt(state.case, history[:-1], state.seed)
            of_partner.append(moves[1].act is Act.OTHER or instruction(moves[1], scenario.pool) != meant)
    return of_agent, of_partner


def print_slips(world: World, played: dict[str, list[Dialogue]]) -> None:
    """Print how often words miss their move, and the gains in the scenarios where the partner's never did."""
    slips = {name: [misspoken(world, each) for each in dialogues] for name, dialogues in played.items()}
    for side, who in enumerate(("the agent's offers", "the partner's turns")):
        missed = [slip for each in slips[POLICY] for slip in each[side]]
        print(f"Misspoken under the policy: {np.mean(missed):.1%} of {who} ({len(missed)}).")
    is_clean = {name: np.array([not any(partners) for _, partners in each]) for name, each in slips.items()}
    for name in list(played)[1:]:
        both = is_clean[POLICY] & is_clean[name]
        gains = (outcomes(played[POLICY]) - outcomes(played[name]))[both]
        print(f"Without the partner's slips, over {name}: {Interval.of(gains):+.2f} in {both.sum()} scenarios.")


def transcript(dialogue: Dialogue) -> dict[str, object]:
    """Return a dialogue as JSON."""
    scenario, share = ending_of(dialogue)
    turns = [[turn.followed.prompt, turn.followed.reply, turn.followed.user_turn] for turn in dialogue]
    return {**scenario._asdict(), "turns": turns, "deal": share}


def compare(world: World, folder: Path, partner: PartnerName, split: str, count: int) -> dict[str, list[Dialogue]]:
    """Return each arm's dialogues with one partner, the policy's first."""
    if partner == "trained":
        arms = trained_partners_arms(world, folder)
    else:
        speak = firm if partner == "firm" else imitator.load(folder, partner).speak
        picking = with_partner(in_plain_words(world), speak)
        prompt = best_fixed_prompt(picking, world.task.cases("validation")[:PICKING_CASES])
        world = with_partner(world, speak)
        arms = {f"always {prompt}": follow_prompt(prompt)}
    cases = world.task.cases(split)[:count]
    return {
        name: play_dialogues(world, cases, choose) for name, choose in ({POLICY: follow_policy(world)} | arms).items()
    }


def main(
    folder: Path,
    /,
    partners: tuple[PartnerName, ...] = ("trained", "firm", "informed", "naive"),
    split: Literal["validation", "test"] = "test",
    scenarios: int = 500,
    data: Path = corpus.FOLDER,
) -> None:
    """Print a table for each partner, and write its dialogues into `folder`."""
    print("People:", json.dumps(figures_of(list(peoples_endings(data)))))
    world = assemble(Run.open(folder / POLICY)).world
    for partner in partners:
        with remembered(world, folder):
            played = compare(world, folder, partner, split, scenarios)
        table = pd.DataFrame({name: figures_of(list(map(ending_of, each))) for name, each in played.items()}).T
        gains = [Interval.of(outcomes(played[POLICY]) - outcomes(each)) for each in played.values()]
        table["policy's gain"] = [f"{gain:+.2f}" for gain in gains]
        print(f"\nThe {partner} partner, {scenarios} {split} scenarios\n{table.round(2).to_string()}", flush=True)
        if partner == "trained":
            print_slips(world, played)
        write_json(folder / f"{partner}.json", {name: list(map(transcript, each)) for name, each in played.items()})


if __name__ == "__main__":
    tyro.cli(main)
