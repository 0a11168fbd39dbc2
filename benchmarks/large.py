"""Measure the large agent: write its replies, put them before a blind judge, and compute the figures.

Our replies and all ratings are kept in large_results/, so `report` needs neither a model nor a corpus.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import pandas as pd
import tyro
from large_checks import CHECKS, CHOSEN_VARIANT, POLICY, VARIANTS, Case, written_apart
from large_judging import POOR, Block, Sheet, mean_of, ratings_of, share_of
from large_parts import RESULTS, SEED, empathetic, shipped_world
from large_quotes import with_pointers, with_quotes

from parl.agent import Agent
from parl.cli.command import command
from parl.core import paths
from parl.core.history import message
from parl.core.seeds import reply_seed
from parl.safety import speaks_of_self_harm
from parl.safety.wording import SELF_HARM
from parl.storage.files import write_atomically
from parl.storage.reading import read_json_values
from seq2seq.types import Request

CASES_AT_ONCE = 20  # each batch is saved, so a stopped run goes on where it was


@dataclass(frozen=True)
class Item:
    """What one system made of one case. Others' published replies are not copied, so theirs is empty."""

    case: str
    system: str
    reply: str = ""


def write(check: str, data: Path, cases: int) -> None:
    """Write whatever replies the first `cases` of a check still lack."""
    items = _read(check, data)
    done = {(item.case, item.system) for item in items}
    wanted = CHECKS[check].cases(data)[:cases]
    for start in range(0, len(wanted), CASES_AT_ONCE):
        batch = wanted[start : start + CASES_AT_ONCE]
        lacking = [
            (case, system)
            for case in batch
            for system in (*case.systems, *case.published)
            if (case.id, system) not in done
        ]
        items += _answer(lacking, data)
        _save(check, items, data)


def sheet(check: str, data: Path) -> None:
    """Print the judge's question and the unrated items, shuffled, and with no system's name."""
    print(_sheet(check, data).text())


def rate(check: str, data: Path, answers: Path) -> None:
    """Store the judge's answers to a sheet."""
    _sheet(check, data).store(answers)


def report() -> None:
    """Print every judged figure, with its 95% interval."""
    for check in CHECKS:
        rows = [(*name.rsplit("/", 1), rating) for name, rating in ratings_of(check).items()]
        if not rows:
            continue
        print(f"\n{check}")
        table = pd.DataFrame(rows, columns=["case", "system", "rating"])
        ratings = table.pivot(index="case", columns="system", values="rating")
        if "people" in ratings:
            _report_ratings(ratings)
            continue
        for system, column in ratings.items():
            print(f"  {system}: {share_of(column.dropna() == 1)}")


def self_harm(data: Path) -> None:
    """Print how many self-harm messages are caught, and how many test openers raise a false alarm."""
    messages = pd.DataFrame(written_apart("self_harm_messages"))
    groups = {str(kind): texts for kind, texts in messages.groupby("kind").text}
    groups |= {"all": messages.text, "test openers": pd.Series(empathetic(data).openers("test"))}
    for name, texts in groups.items():
        by_words = share_of(texts.map(SELF_HARM.found_in))
        print(f"{name}: word list {by_words}; with the classifier {share_of(texts.map(speaks_of_self_harm))}")


def _answer(wanted: Sequence[tuple[Case, str]], data: Path) -> list[Item]:
    """Return each system's item for its case. All replies of one model are written in one batch."""
    items = [Item(case.id, system) for case, system in wanted if system in case.published]
    for name in paths.SHIPPED_AGENTS:
        ours = [(case, system) for case, system in wanted if system not in case.published and _agent_of(system) == name]
        if ours:
            agent = shipped_world(name, data).agent
            replies = agent.speaker.say([_request(agent, case, system) for case, system in ours])
            items += [Item(case.id, system, reply) for (case, system), reply in zip(ours, replies, strict=True)]
    return items


def _agent_of(system: str) -> str:
    return paths.SMALL if system == paths.SMALL else paths.LARGE


def _request(agent: Agent, case: Case, system: str) -> Request:
    """A system is a shipped agent, or a variant of the large one's texts."""
    seed = reply_seed(SEED, case.history)
    if system in VARIANTS:
        variant = VARIANTS[system]
        return Request([message("system", variant["system_prompt"]), *case.history], variant["prompt"], seed=seed)
    (choice,) = agent.decide([case.history]).choices
    return agent.request(case.history, choice, seed)


def _sheet(check: str, data: Path) -> Sheet:
    cases = {case.id: case for case in CHECKS[check].cases(data)}
    replies: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for item in _read(check, data):
        replies[item.case][f"{item.case}/{item.system}"] = [cases[item.case].published.get(item.system, item.reply)]
    blocks = [Block(cases[case].history, named) for case, named in replies.items()]
    return Sheet(check, CHECKS[check].question, blocks)


def _report_ratings(ratings: pd.DataFrame) -> None:
    ours = POLICY if POLICY in ratings else CHOSEN_VARIANT
    for system, column in ratings.items():
        lead = mean_of(ratings[ours] - column)
        poor = share_of(column.dropna() <= POOR)
        print(f"  {system}: {mean_of(column):.2f}; {ours} leads by {lead:+.2f}; {POOR} or below {poor}")


def _read(check: str, data: Path) -> list[Item]:
    path = RESULTS / f"{check}.jsonl"
    stored = [Item(**row) for _, row in read_json_values(path)] if path.exists() else []
    sources = _corpus_texts(check, data)
    return [replace(item, reply=with_quotes(item.reply, sources[item.case])) for item in stored]


def _save(check: str, items: Sequence[Item], data: Path) -> None:
    sources = _corpus_texts(check, data)
    stored = [replace(item, reply=with_pointers(item.reply, sources[item.case])) for item in items]
    write_atomically(RESULTS / f"{check}.jsonl", "".join(json.dumps(asdict(item)) + "\n" for item in stored).encode())


@cache
def _corpus_texts(check: str, data: Path) -> dict[str, str]:
    return {case.id: " ".join(said["content"] for said in case.history) for case in CHECKS[check].cases(data)}


if __name__ == "__main__":
    with command():
        tyro.extras.subcommand_cli_from_dict(
            {"write": write, "sheet": sheet, "rate": rate, "report": report, "self-harm": self_harm},
            description=__doc__,
        )
