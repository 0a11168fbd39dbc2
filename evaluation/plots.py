"""The plots of a report. None uses pyplot, so none needs a display or leaves state behind."""

import io
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from evaluation.stats import Estimate

_BLUE = "#2b6cb0"
# Names come from users' files, where a dollar sign is no formula.
_style = matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})


def _axes(height: float = 3.4, width: float = 6.4) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots()


def to_svg(figure: Figure) -> str:
    """The same figure always gives the same text."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": "parl", "svg.fonttype": "none"}):
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


@_style
def curves(lines: Mapping[str, pd.Series], x_label: str, y_label: str) -> Figure:
    figure, axes = _axes()
    handles = [axes.plot(line.index, line, marker="o" if len(line) < 25 else "")[0] for line in lines.values()]
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.legend(handles, lines, frameon=False)
    return figure


@_style
def line_with_band(table: pd.DataFrame, x_label: str, y_label: str) -> Figure:
    """`table` has the columns mean, low and high."""
    figure, axes = _axes(2.8, 5)
    axes.fill_between(table.index, table["low"], table["high"], alpha=0.2, color=_BLUE, linewidth=0)
    axes.plot(table.index, table["mean"], marker="o", color=_BLUE)
    axes.set(xlabel=x_label, ylabel=y_label)
    return figure


@_style
def intervals(differences: Mapping[str, Estimate], x_label: str) -> Figure:
    """Those whose interval excludes zero stand out."""
    figure, axes = _axes(1 + 0.3 * len(differences))
    for row, (mean, low, high) in enumerate(differences.values()):
        colour = _BLUE if low > 0 or high < 0 else "grey"
        axes.errorbar(mean, row, xerr=[[mean - low], [high - mean]], fmt="o", color=colour, capsize=3)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(differences)), list(differences))
    axes.set(xlabel=x_label, ylim=(len(differences) - 0.5, -0.5))
    return figure


@_style
def heat_map(table: pd.DataFrame, label: str) -> Figure:
    """For values up to 1."""
    figure, axes = _axes(1.6 + 0.38 * len(table))
    image = axes.imshow(table.to_numpy(float), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(table.shape[1]), list(table), rotation=30, ha="right")
    axes.set_yticks(range(len(table)), list(table.index))
    for (row, column), value in np.ndenumerate(table.to_numpy(float) if table.shape[1] <= 12 else []):
        text, colour = "" if np.isnan(value) else f"{value:.2f}", "white" if value > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=9)
    figure.colorbar(image, label=label)
    return figure


@_style
def action_space(points: Mapping[str, np.ndarray], actions: np.ndarray, chosen: list[str]) -> Figure:
    """The first two axes: each prompt's point, and actions in the colour of the prompt that they sent."""
    figure, axes = _axes(4.6)
    for number, (name, point) in enumerate(points.items()):
        own = np.pad(np.vstack([point, actions[np.array(chosen) == name]]), ((0, 0), (0, 1)))[:, :2]
        axes.scatter(*own[1:].T, s=10, alpha=0.5, color=f"C{number}", linewidths=0)
        axes.scatter(*own[0], s=110, marker="*", color=f"C{number}", edgecolors="black", linewidths=0.5)
        axes.annotate(name, own[0], xytext=(6, 4), textcoords="offset points")
    axes.set(xlabel="First axis", ylabel="Second axis")
    return figure
