"""Results as text tables, CSV, LaTeX, or one HTML page that needs no other file."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jinja2
import pandas as pd

from evaluation.stats import Estimate


@dataclass
class Table:
    name: str  # for its files
    title: str
    cells: pd.DataFrame  # of Estimates, numbers or text
    decimals: int = 3

    def as_text(self) -> pd.DataFrame:
        return self.cells.map(self._text)

    def as_numbers(self) -> pd.DataFrame:
        """Unrounded, with each interval's ends in columns of their own."""
        columns = {}
        for title, column in self.cells.items():
            columns[title] = [cell.mean if isinstance(cell, Estimate) else cell for cell in column]
            for end in ("low", "high") if any(isinstance(cell, Estimate) for cell in column) else ():
                columns[f"{title} {end}"] = [getattr(cell, end, None) for cell in column]
        return pd.DataFrame(columns, self.cells.index)

    def as_latex(self) -> str:
        """A tabular for the booktabs package."""
        style = self.as_text().style.format(escape="latex")
        style = style.format_index(escape="latex", axis=0).format_index(escape="latex", axis=1)
        return style.to_latex(hrules=True, column_format="l" + "r" * self.cells.shape[1])

    def _text(self, cell: Any) -> str:
        if isinstance(cell, Estimate):
            mean, low, high = map(self._text, cell)
            return mean if pd.isna(cell.low) else f"{mean} [{low}, {high}]"
        if pd.isna(cell):
            return "n/a"
        return f"{cell:z.{self.decimals}f}" if isinstance(cell, float) else str(cell)


@dataclass
class Report:
    title: str
    tables: list[Table]
    notes: list[str] = field(default_factory=list)
    plots: dict[str, Callable[[], Any]] = field(default_factory=dict)  # by caption; drawn only for a page
    dialogues: list[list[tuple[str, str]]] = field(default_factory=list)  # speaker and text

    def as_html(self) -> str:
        from evaluation.plots import to_svg

        images = {caption: base64.b64encode(to_svg(draw()).encode()).decode() for caption, draw in self.plots.items()}
        pages = jinja2.Environment(loader=jinja2.PackageLoader("evaluation", "."), autoescape=True, trim_blocks=True)
        return pages.get_template("report.html").render(report=self, images=images)
