"""Measure a policy, a reward or a responder on held-out data."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import tyro

from parl import paths
from parl.cli import command
from parl.console import print_table, with_interval
from parl.errors import UserError
from parl.infer import open_run

if TYPE_CHECKING:
    from parl.corpora.loading import Corpus
    from parl.envs.world import World
    from parl.runs import Run

log = logging.getLogger("parl.evaluate")


@dataclass
class _Check:
    run_dir: Path | None = None
    """Default: savedmodels/run if it holds a policy, else the shipped agent."""
    data: tuple[str, ...] = ()
    """Corpora, by name or folder. Default: the run's own; for the shipped agent, DailyDialog or the sample."""
    split: Literal["test", "validation"] = "test"
    """Use validation while you try things out, and test once at the end."""
    dialogues: int = 300
    """At most this many."""
    json: bool = False
    device: str = "auto"

    def load(self, trained: bool) -> "tuple[Run, World, list[Corpus]]":
        if self.dialogues < 2:
            raise UserError(f"--dialogues must be at least 2 for an interval, not {self.dialogues}.")
        run = open_run(self.run_dir)
        from parl.corpora.loading import load_corpus
        from parl.envs.world import World

        own = (None,) if run.folder == paths.SHIPPED_AGENT else run.settings.data
        corpora = [load_corpus(data) for data in self.data or own]
        log.info("Data: %s.", ", ".join(corpus.name for corpus in corpora))
        return run, World.from_run(run, self.device, trained), corpora


@dataclass
class PolicyCheck(_Check):
    """Whole dialogues under the policy, no prompt, a random prompt and the best fixed prompt."""

    validation_dialogues: int = 100
    """Dialogues on which the best fixed prompt is picked."""
    seed: int = 0

    def measure(self) -> dict[str, Any]:
        run, world, corpora = self.load(trained=True)
        from parl.checks.policy import check_policy
        from parl.comparison import held_out
        from parl.corpora.loading import mixed_openers

        validation = mixed_openers(corpora, "validation")[: max(0, self.validation_dialogues)]
        picked_on = max(len(validation), run.settings.validation_dialogues)
        openers = held_out(mixed_openers(corpora, self.split), self.split, picked_on, self.dialogues)
        if not validation or len(openers) < 2:
            raise UserError(f"This needs at least 1 validation dialogue and 2 {self.split} dialogues.")
        return check_policy(run, world, validation, openers, self.seed)

    def show(self, result: dict[str, Any]) -> None:
        from parl.comparison import print_summary

        print_summary(f"{result['dialogues']} whole {self.split} dialogues, with the same openers and seeds", result)


@dataclass
class RewardCheck(_Check):
    """How often rewards prefer the human reply to bad ones, and how they correlate with people's ratings."""

    dialogues: int = 1000
    reward: tuple[str, ...] = ("default",)
    """One or more rewards, or weighted sums."""
    reward_models: Path | None = None
    """A folder from `parl fit_rewards`. Default: the run's."""
    fed: Path | None = None
    """FED's fed_data.json, or its folder; --split picks the half. Default: data/fed, if it is there."""

    def measure(self) -> dict[str, Any]:
        _, world, corpora = self.load(trained=False)
        from parl.checks import reward as checks
        from parl.checks.contexts import sample_contexts
        from parl.corpora.rated import read_fed
        from parl.rewards import HistoryReward, load_scorer

        scorer = load_scorer(self.reward_models) if self.reward_models else world.agent.observe.scorer
        rewards = [HistoryReward(name, scorer) for name in self.reward]
        if any(reward.needs_user_turn for reward in rewards):
            raise UserError("user-mood scores the user's next turn, which these replies do not have. Leave it out.")
        fed = self.fed or next(Path("data").glob("fed"), None)
        rated = checks.fed_half(read_fed(fed), self.split) if fed else []
        openers = sample_contexts(corpora, self.split, 10 * self.dialogues, opening=True)
        pairs = checks.human_against_bad(sample_contexts(corpora, self.split, self.dialogues))
        pairs |= checks.tactful_against_tactless(world.agent, openers, self.dialogues // 4 or 1)
        if not any(opener.news for opener in openers):
            log.info(
                "The checks of sentiment and tact need the emotion labels of EmpatheticDialogues: add it to --data."
            )
        if not pairs and not rated:
            raise UserError(
                "There is nothing to check against. Give --data a corpus with human replies, or give --fed."
            )
        return {"rewards": {reward.name: checks.check_reward(reward, pairs, rated) for reward in rewards}}

    def show(self, result: dict[str, Any]) -> None:
        for name, figures in result["rewards"].items():
            rows = [
                (f"Right reply wins: {kind}", with_interval(f), str(f["pairs"]))
                for kind, f in figures["prefers"].items()
            ]
            fed = figures.get("fed_spearman")
            rows.append(
                (
                    "Spearman with FED's Overall",
                    *((with_interval(fed), str(fed["turns"])) if fed else ("needs --fed", "")),
                )
            )
            print_table(f"Reward '{name}' on {self.split} data", ("Check", "Result [95%]", "Count"), rows)


@dataclass
class ResponderCheck(_Check):
    """Whether replies do what their prompt asks, how varied they are, and the simulated user's faults."""

    intents: Path | None = None
    """EmpatheticIntents' folder of labelled sentences (agreeing.txt, …). Without it, acts are not judged."""
    esconv: Path | None = None
    """ESConv's folder, whose strategy labels teach the judge more of sharing and advising."""

    def measure(self) -> dict[str, Any]:
        _, world, corpora = self.load(trained=False)
        from parl.checks.contexts import sample_contexts
        from parl.checks.responder import ActJudge, check_responder

        judge = ActJudge(self.intents, self.esconv) if self.intents else None
        return check_responder(world, sample_contexts(corpora, self.split, self.dialogues), judge)

    def show(self, result: dict[str, Any]) -> None:
        rows = [
            (
                name,
                with_interval(figures.get("obeys"), ".2f"),
                f"{figures['unprompted']['mean']:.2f}" if "unprompted" in figures else "",
                f"{figures['question']['mean']:.2f}",
                f"{figures['top_opening_share']:.2f} {figures['top_opening']}",
            )
            for name, figures in result["prompts"].items()
        ]
        header = ("Prompt", "Obeys [95%]", "Unprompted", "Question", "Commonest opening")
        print_table(f"Replies to {result['contexts']} {self.split} contexts", header, rows)
        user = result["user"]
        print(
            f"Simulated user: empty turns, echoes and role slips in {with_interval(user['faults'])} "
            f"of {user['attempts']} tries."
        )


@dataclass
class Comparison:
    """Runs side by side, from their closing tables. Those that differ only in their seed are averaged."""

    runs: tyro.conf.Positional[tuple[Path, ...]]
    json: bool = False

    def measure(self) -> dict[str, Any]:
        if not self.runs:
            raise UserError("Name the run folders to compare.")
        from parl.checks.runs import compare_runs

        return compare_runs(self.runs)

    def show(self, result: dict[str, Any]) -> None:
        rows = [
            (
                label,
                f"{group['reward']['mean']:.3f}",
                with_interval(group["against_first"], "+.3f"),
                with_interval(group["gain"], "+.3f"),
                " ".join(f"{gain:+.3f}" for gain in group["gain_by_run"].values()),
            )
            for label, group in result["groups"].items()
        ]
        header = ("Runs", "Reward", "Against the first [95%]", "Gain over best fixed [95%]", "Each run's gain")
        print_table(f"Per-turn comparison on {result['dialogues']} shared dialogues", header, rows)


Checks = (
    Annotated[PolicyCheck, tyro.conf.subcommand("policy")]
    | Annotated[Comparison, tyro.conf.subcommand("compare")]
    | Annotated[RewardCheck, tyro.conf.subcommand("reward")]
    | Annotated[ResponderCheck, tyro.conf.subcommand("responder")]
)


@command()
def main(argv: Sequence[str] | None = None) -> None:
    check = tyro.cli(Checks, args=argv, prog="parl evaluate", description=__doc__)
    result = check.measure()
    if check.json:
        print(json.dumps(result))
    else:
        check.show(result)


if __name__ == "__main__":
    main()
