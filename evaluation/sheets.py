"""Blind rating sheets: drawing them, and turning filled ones into one row for each rating."""

import re
import unicodedata
from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
import pandas as pd

from evaluation import EvaluationError

CRITERIA = ("empathy", "relevance", "fluency")
ITEM = ["dialogue", "response", "criterion"]
SYNONYMS = {
    "rater": ("rater", "annotator", "worker"),
    "dialogue": ("dialogue", "item", "dialogue_id", "item_id", "id"),
    "response": ("position", "system", "response"),
    "criterion": ("criterion", "criteria", "aspect"),
    "rating": ("rating", "score"),
}
_RATING_COLUMN = re.compile(r"([a-z])[\s_:-]+(.+?)(?:\s*\((-?\d+)\s*(?:-|–|to)\s*(-?\d+)\))?", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d*)?")


class Scale(NamedTuple):
    low: int = 1
    high: int = 5


def draw_sheet(
    table: pd.DataFrame,
    history: str,
    systems: Sequence[str],
    size: int,
    seed: int = 0,
    criteria: Sequence[str] = CRITERIA,
    scale: Scale | None = None,
    dialogues: Sequence[object] | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The sheet that every rater gets, and its key. No dialogue comes twice until all have come once."""
    low, high = scale or Scale()
    if not 1 <= size <= len(table):
        raise EvaluationError(f"The sample must be from 1 to the table's {len(table)} rows, not {size}.")
    if not 1 <= len(systems) <= len(ascii_uppercase):
        raise EvaluationError(f"A sheet holds 1 to {len(ascii_uppercase)} systems, not {len(systems)}.")
    if low >= high:
        raise EvaluationError(f"A scale runs from a lower number to a higher one, not from {low} to {high}.")
    if not criteria or len({"", "all", *map(_plain, criteria)}) < len(criteria) + 2:
        raise EvaluationError("Give one or more criteria, each with a name of its own other than 'all'.")
    rng = np.random.default_rng(seed)
    shuffled = pd.Series(list(table.index if dialogues is None else dialogues)).sample(frac=1, random_state=rng)
    rows = table.iloc[shuffled.groupby(shuffled).cumcount().sort_values(kind="stable").index[:size]]
    positions, numbers = list(ascii_uppercase[: len(systems)]), np.arange(1, size + 1)
    order = rng.permuted(np.tile(np.arange(len(systems)), (size, 1)), axis=1)
    replies = np.take_along_axis(rows[list(systems)].to_numpy(), order, 1)

    sheet = pd.DataFrame({"dialogue": numbers, "history": rows[history].to_numpy()})
    for column, position in enumerate(positions):
        sheet[f"response_{position}"] = replies[:, column]
        for criterion in criteria:
            sheet[f"{position}_{criterion} ({low} to {high})"] = None
    key = pd.DataFrame(np.array(systems)[order], columns=positions)
    key.insert(0, "dialogue", numbers)
    return sheet, key.assign(source_row=rows.index)


def rating_columns(sheet: pd.DataFrame) -> dict[str, re.Match[str]]:
    """Columns such as `A_empathy (1 to 5)`."""
    return {name: match for name in sheet if (match := _RATING_COLUMN.fullmatch(str(name).strip()))}


def read_ratings(tables: dict[str, pd.DataFrame], scale: Scale | None = None, fractions: bool = False) -> pd.DataFrame:
    """Filled sheets or long-form tables, by name, as rater, dialogue, response, criterion, rating and place.

    A blank rating is NaN. Without a `rater` column, the table's name is the rater. Without a `scale`, it is the one in
    the column's title, else 1 to 5. Messages give a row by its index.
    """
    records = [row for name, table in tables.items() for row in _records(name, table, scale, fractions)]
    ratings = pd.DataFrame(records, columns=["rater", *ITEM, "rating", "place"])
    if (given := ratings.dropna()).empty:
        raise EvaluationError(f"There is no rating in {', '.join(tables)}. Have the sheets filled in first.")
    for _, twice in given[given.duplicated(["rater", *ITEM], keep=False)].groupby(["rater", *ITEM]):
        raise EvaluationError(f"{' and '.join(twice.place[:2])} rate the same reply, by one rater. Keep one.")
    if (given.criterion == "all").any():
        raise EvaluationError(f"{given.place[given.criterion == 'all'].iloc[0]}: rename the criterion 'all'.")
    # `a` and `A` are one position, and `PARL` and `parl` one system.
    first_spelling = ratings.response.groupby(ratings.response.str.normalize("NFKC").str.casefold()).transform("first")
    return ratings.assign(response=first_spelling)


def _records(name: str, table: pd.DataFrame, scale: Scale | None, fractions: bool) -> list[tuple]:
    found = _named_columns(table)
    cells = {} if "rating" in found else rating_columns(table)
    if "dialogue" not in found or not (cells or "rating" in found):
        raise EvaluationError(
            f"{name} needs a 'dialogue' column, and either columns such as A_empathy, or the long form: "
            f"rater, dialogue, response, criterion, rating. It has: {', '.join(map(str, table))}."
        )
    records = []
    for number, row in zip(table.index, table.astype(object).fillna("").map(str).to_dict("records"), strict=True):
        if not any(text.strip() for text in row.values()):
            continue
        labels = {"rater": name, "response": "A", "criterion": "rating"}
        for field in set(found) - {"rating"} - ({"response", "criterion"} if cells else set()):
            if not (text := row[found[field]].strip()):
                raise EvaluationError(
                    f"{name}, row {number}, column '{found[field]}' is empty. Fill it in or delete the row."
                )
            labels[field] = text if field == "response" else _plain(text)
        for column in cells or [found["rating"]]:
            own_scale = None
            if match := cells.get(column):
                labels |= {"response": match[1], "criterion": _plain(match[2])}
                own_scale = match[3] and Scale(int(match[3]), int(match[4]))
            place = f"{name}, row {number}, column '{column}'"
            rating = _rating(row[column].strip(), scale or own_scale or Scale(), fractions, place)
            response = labels["response"].upper() if len(labels["response"]) == 1 else labels["response"]
            records.append((labels["rater"], labels["dialogue"], response, labels["criterion"], rating, place))
    return records


def _rating(text: str, scale: Scale, fractions: bool, place: str) -> float:
    if not text:
        return np.nan
    if not _NUMBER.fullmatch(text):
        raise EvaluationError(f"{place}: '{text}' is not a number. Correct it, or leave the cell blank.")
    value = float(text.replace(",", "."))
    if not scale.low <= value <= scale.high:
        raise EvaluationError(
            f"{place}: {text} is off the scale of {scale.low} to {scale.high}. Correct it or --scale."
        )
    if value % 1 and not fractions:
        raise EvaluationError(f"{place}: {text} lies between the scale's steps. Correct it, or allow --fractions.")
    return value


def unblind(ratings: pd.DataFrame, key: pd.DataFrame, name: str = "the key") -> pd.DataFrame:
    """Add a `system` column. The key has a `dialogue` column, and one for each position."""
    dialogue = _named_columns(key).get("dialogue")
    positions = [column for column in key if re.fullmatch("[A-Za-z]", str(column).strip())]
    if dialogue is None or not positions:
        raise EvaluationError(f"{name} needs the columns dialogue, A, B, …. It has: {', '.join(map(str, key))}.")
    systems: dict[tuple[str, str], str] = {}
    spellings: dict[str, str] = {}
    for number, row in key.astype(object).fillna("").map(str).iterrows():
        for position in (position for position in positions if row[position].strip()):
            system = spellings.setdefault(row[position].strip().casefold(), row[position].strip())
            if systems.setdefault((_plain(row[dialogue]), position.strip().upper()), system) != system:
                raise EvaluationError(f"{name}, row {number}: dialogue {row[dialogue]} has another system further up.")
    ratings = ratings.assign(system=list(map(systems.get, zip(ratings.dialogue, ratings.response, strict=True))))
    for _, row in ratings[ratings.system.isna() & ratings.rating.notna()].iterrows():
        raise EvaluationError(
            f"{row.place}: {name} has no system at {row.response} of dialogue {row.dialogue}. Use these sheets' key."
        )
    return ratings


def _named_columns(table: pd.DataFrame) -> dict[str, str]:
    titles = {_plain(str(title)).replace(" ", "_"): title for title in table}
    present = {field: [titles[name] for name in names if name in titles] for field, names in SYNONYMS.items()}
    return {field: matches[0] for field, matches in present.items() if matches}


def _plain(text: str) -> str:
    """A label without what a spreadsheet does to it: another case, spaces, and `7,0` or `7` for `007`."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return str(int(number[1])) if (number := re.fullmatch(r"(\d{1,15})(?:[.,]0+)?", text)) else text
