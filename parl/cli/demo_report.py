"""How the demo ends: one negotiation before and after training, the gain, and what to try next."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from parl.cli.opening import Line, print_example
from parl.cli.printing import print_table
from parl.core.console import out
from parl.proof.against_fixed import AgainstFixed, Dialogue, outcomes, play_dialogues
from parl.simulation.playing import follow_chance
from parl.simulation.world import World
from parl.tasks.negotiation.game import ITEMS, Values
from parl.tasks.negotiation.task import scenario_of
from parl.tasks.negotiation.wording import in_words

CANDIDATES = 15  # test cases, of which the one with the median gain is shown


def print_before_and_after(world: World, result: AgainstFixed) -> None:
    """Print a typical case under random prompts, which is how training begins, and under the trained policy."""
    cases = world.task.cases("test")[: min(CANDIDATES, len(result.policy))]
    before = play_dialogues(world, cases, follow_chance(world))
    after = result.policy[: len(cases)]
    typical = int(np.argsort(outcomes(after) - outcomes(before), kind="stable")[len(cases) // 2])
    scenario = scenario_of(cases[typical])
    setting = [
        ("To split", in_words(scenario.pool)),
        ("The agent's values", _in_words(scenario.agent)),
        ("The partner's, which the agent cannot see", _in_words(scenario.user)),
    ]
    sides = {"Before training": list(_lines(before[typical])), "After training": list(_lines(after[typical]))}
    out.print()
    print_example(f"A typical negotiation: the middle one of {len(cases)}, by what training gained", setting, sides)


def print_result(result: AgainstFixed, run_dir: Path) -> None:
    """Print the policy's points beside the best fixed prompt's, what follows from them, and the next steps."""
    arms = {"the trained policy": result.policy, f"always '{result.prompt}', the best fixed prompt": result.fixed}
    rows = [(name, f"{outcomes(each).mean():.2f}", f"{_deal_rate(each):.0%}") for name, each in arms.items()]
    print_table(f"{len(result.policy)} scenarios that training never saw", ("", "Points of 10", "Deals"), rows)

    gain = result.gain
    interval = f"(95% interval {gain.low:+.2f} to {gain.high:+.2f})"
    if gain.low > 0:
        out.print(f"The policy beats the best fixed prompt by {gain.mean:.2f} points {interval}.", style="bold green")
    elif gain.high < 0:
        out.print(f"The policy is worse than the best fixed prompt: {gain.mean:+.2f} {interval}.", style="bold red")
    else:
        out.print(f"The policy is not shown to beat the best fixed prompt: {gain.mean:+.2f} {interval}.", style="bold")

    folder = shlex.quote(str(run_dir))
    steps = {
        "Haggle with your policy": f"parl infer --run-dir {folder}",
        "Train it longer, and test it against a fixed script too": (
            f"parl train --run-dir {folder} --total-timesteps 12000 --eval-dialogues 500"
        ),
        "Chat with the shipped agent": "parl infer",
        "Write a task of your own": "read docs/tutorials/task.md, in PARL's repository",
    }
    out.print("\nWhat to try next", style="bold")
    for purpose, step in steps.items():
        out.print(f"  {purpose}:\n    {step}", soft_wrap=True)


def _lines(dialogue: Dialogue) -> Iterator[Line]:
    for turn in dialogue:
        yield f"bot [{turn.followed.prompt}]", turn.followed.reply
        if turn.followed.user_turn:
            yield "partner", turn.followed.user_turn
    outcome = dialogue[-1].followed.outcome
    yield "result", f"a deal, for {outcome.value:g} points" if outcome and outcome.success else "no deal, so 0 points"


def _deal_rate(dialogues: list[Dialogue]) -> float:
    ends = [dialogue[-1].followed.outcome for dialogue in dialogues]
    return sum(bool(end and end.success) for end in ends) / len(ends)


def _in_words(values: Values) -> str:
    return ", ".join(f"a {item} {value}" for item, value in zip(ITEMS, values, strict=True))
