"""`parl evaluate reward` and `parl evaluate responder`."""

from dataclasses import dataclass
from pathlib import Path

from parl.checks.commands.base import Outcome, RunCommand, frame
from parl.errors import UserError


@dataclass(kw_only=True)
class Reward(RunCommand):
    """How often rewards prefer the human reply to bad ones, and how they correlate with people's ratings."""

    dialogues: int = 1000
    reward: tuple[str, ...] = ("default",)
    """One or more rewards, or weighted sums."""
    reward_models: Path | None = None
    """A folder from `parl fit_rewards`. Default: the run's."""
    fed: Path | None = None
    """FED's fed_data.json, or its folder; --split picks the half. Default: data/fed, if it is there."""

    def run(self) -> Outcome:
        _, world, corpora = self.load(trained=False)
        from evaluation.report import Report, Table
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
        if not pairs and not rated:
            raise UserError(
                "There is nothing to check against. Give --data a corpus with human replies, or give --fed."
            )
        result = {reward.name: checks.check_reward(reward, pairs, rated) for reward in rewards}

        report = Report(f"Rewards on {self.split} data", [])
        for number, (name, figures) in enumerate(result.items(), 1):
            rows = {f"Right reply wins: {k}": {"Result": f, "Count": f["pairs"]} for k, f in figures["prefers"].items()}
            if spearman := figures.get("fed_spearman"):
                rows["Spearman with FED's Overall"] = {"Result": spearman, "Count": spearman["turns"]}
            report.tables.append(Table(f"reward_{number}", f"Reward '{name}'", frame(rows)))
        if not any(opener.news for opener in openers):
            report.notes.append("The checks of sentiment and tact need EmpatheticDialogues' emotion labels in --data.")
        if not rated:
            report.notes.append("The correlation with people's ratings needs --fed.")
        return {"rewards": result}, report


@dataclass(kw_only=True)
class Responder(RunCommand):
    """Whether replies do what their prompt asks, how varied they are, and the simulated user's faults."""

    intents: Path | None = None
    """EmpatheticIntents' folder of labelled sentences (agreeing.txt, …). Without it, acts are not judged."""
    esconv: Path | None = None
    """ESConv's folder, whose strategy labels teach the judge more of sharing and advising."""

    def run(self) -> Outcome:
        _, world, corpora = self.load(trained=False)
        from evaluation.report import Report, Table
        from parl.checks.contexts import sample_contexts
        from parl.checks.responder import ActJudge, check_responder
        from parl.console import with_interval

        judge = ActJudge(self.intents, self.esconv) if self.intents else None
        result = check_responder(world, sample_contexts(corpora, self.split, self.dialogues), judge)
        rows = {
            name: {"Question": f["question"]["mean"], "Top opening": f"{f['top_opening_share']:.2f} {f['top_opening']}"}
            | ({"Obeys": f["obeys"], "Unprompted": f["unprompted"]["mean"]} if "obeys" in f else {})
            for name, f in result["prompts"].items()
        }
        table = Table("responder", f"Replies to {result['contexts']} {self.split} contexts", frame(rows), decimals=2)
        user = result["user"]
        note = (
            f"Simulated user: empty turns, echoes and role slips in {with_interval(user['faults'])} "
            f"of {user['attempts']} tries. {user['repeat']} more repeated a sentence, which was left out."
        )
        return result, Report("The responder", [table], [note])
