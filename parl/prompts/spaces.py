"""Action spaces: how a point in a box becomes a prompt."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from parl.errors import UserError

MAX_DIMENSIONS = 8
SMALLEST_SHARE = 0.02  # a blend costs twice as much, which less than this is not worth

_BLENDED_PROMPTS = 2
_FARTHEST_POINT = 0.8  # on any axis: tanh, which ends the actor, hardly reaches the box's edge
_SMALLEST_DISTANCE = 1e-3  # between two prompts' points


class Choice(NamedTuple):
    """What is sent: a prompt, by name, and in the `soft` space a second one with its share."""

    prompt: str
    blend: tuple[str, float] | None = None


class ActionSpace:
    """Each prompt has a point, and an action sends the prompt whose point is nearest."""

    def __init__(self, kind: str, names: Sequence[str], points: ArrayLike, bounds: ArrayLike) -> None:
        self.kind = kind
        self.names = list(names)
        self.points = np.array(points, np.float32)
        highest = np.array(bounds, np.float32)
        self.box = Box(-highest, highest)

    def indices(self, actions: np.ndarray) -> np.ndarray:
        """Return, for each row of `actions`, the position of its prompt in `names`."""
        actions = np.asarray(actions, np.float32)
        if actions.shape[1:] != self.box.shape or not np.isfinite(actions).all():
            raise UserError(f"An action is {self.box.shape[0]} finite numbers, not {actions.tolist()}.")
        return self._cells(actions)

    def choices(self, actions: np.ndarray) -> list[Choice]:
        """Return what each action sends."""
        return [Choice(self.names[index]) for index in self.indices(actions)]

    def shares(self, actions: torch.Tensor) -> torch.Tensor:
        """Return each prompt's part in each action's reply, along a new last axis."""
        rows = actions.detach().flatten(0, -2).numpy()
        one_hot = torch.eye(len(self.names))[torch.from_numpy(self._cells(rows))]
        return one_hot.unflatten(0, actions.shape[:-1])

    def to_json(self) -> dict[str, Any]:
        """Return what `space_from_json` takes."""
        return {
            "kind": self.kind,
            "names": self.names,
            "points": self.points.tolist(),
            "bounds": self.box.high.tolist(),
        }

    def _cells(self, actions: np.ndarray) -> np.ndarray:
        return np.square(actions[:, None] - self.points).sum(2).argmin(1)


class PaperSpace(ActionSpace):
    """The two numbers of 2022: the first picks the behaviour, and the second, above zero, adds the question."""

    NAMES = ("comfort", "comfort_ask", "advise", "advise_ask", "none", "ask", "praise", "praise_ask")
    POINTS = tuple((behaviour, question) for behaviour in (-1.5, -0.5, 0.5, 1.5) for question in (-0.5, 0.5))
    BOUNDS = (2, 1)

    def _cells(self, actions: np.ndarray) -> np.ndarray:
        behaviours = np.digitize(actions[:, 0], [-1, 0, 1])
        asks = actions[:, 1] > 0
        return 2 * behaviours + asks


class SoftSpace(ActionSpace):
    """An action blends the next-token logits of its two nearest prompts."""

    def choices(self, actions: np.ndarray) -> list[Choice]:
        """Return each action's nearest prompt, with the second nearest if that has a share worth its cost."""
        all_nearest = self.indices(actions)
        all_shares = self.shares(torch.tensor(actions).float()).numpy()
        choices = []
        for nearest, shares in zip(all_nearest, all_shares, strict=True):
            shares[nearest] = 0
            share = float(shares.max())
            blend = (self.names[shares.argmax()], share) if share >= SMALLEST_SHARE else None
            choices.append(Choice(self.names[nearest], blend))
        return choices

    def shares(self, actions: torch.Tensor) -> torch.Tensor:
        """Return shares by inverse distance.

        The third nearest prompt's is taken off, so that a prompt fades out before another takes its place.
        """
        squared_distances = (actions[..., None, :] - torch.from_numpy(self.points)).square().sum(-1)
        closeness = (squared_distances + 1e-12).rsqrt()
        if len(self.names) > _BLENDED_PROMPTS:
            closeness = closeness - closeness.topk(_BLENDED_PROMPTS + 1).values[..., -1:]
        tie_break = 1e-9 * super().shares(actions)
        weights = closeness.clamp(min=0) + tie_break
        return weights / weights.sum(-1, keepdim=True)


SPACES = {"embedding": ActionSpace, "soft": SoftSpace, "paper": PaperSpace}


def space_from_json(stored: Mapping[str, Any]) -> ActionSpace:
    """Return the space that a run stored."""
    return SPACES[stored["kind"]](**stored)


def reachable_prompts(kind: str, prompts: dict[str, str]) -> dict[str, str]:
    """Return the prompts that a kind of space can send.

    `paper` reaches only its eight. Where the set lacks a behaviour with the question, their two texts are joined.
    """
    if kind != "paper":
        return prompts
    completed = dict(prompts)
    if "ask" in prompts:
        for name, text in prompts.items():
            completed.setdefault(f"{name}_ask", f"{text} {prompts['ask']}")
    return {name: text for name, text in completed.items() if name in PaperSpace.NAMES}


def build_space(kind: str, prompts: dict[str, str], embed: Callable[[list[str]], np.ndarray]) -> ActionSpace:
    """Return a new space for a prompt set. Except in `paper`, prompts of like meaning get points that lie close."""
    if kind == "paper":
        return _paper_space(prompts)
    if kind not in SPACES:
        raise UserError(f"There is no action space '{kind}'. Choose one of: {', '.join(SPACES)}.")

    embeddings = embed(list(prompts.values()))
    dimensions = min(MAX_DIMENSIONS, len(prompts) - 1)
    points = (embeddings - embeddings.mean(0)) @ principal_axes(embeddings, dimensions).T
    # One scale for all axes: whitening would make the prompts equidistant.
    points *= _FARTHEST_POINT / max(np.abs(points).max(), _SMALLEST_DISTANCE)
    _check_apart(list(prompts), points)
    return SPACES[kind](kind, list(prompts), points, np.ones(dimensions))


def _paper_space(prompts: dict[str, str]) -> PaperSpace:
    missing = [name for name in PaperSpace.NAMES if name not in prompts]
    if missing:
        raise UserError(
            f"--action-space paper needs prompts named {', '.join(missing)}. Add them, or use --prompts paper."
        )
    return PaperSpace("paper", PaperSpace.NAMES, PaperSpace.POINTS, PaperSpace.BOUNDS)


def _check_apart(names: Sequence[str], points: np.ndarray) -> None:
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    np.fill_diagonal(distances, np.inf)
    one, other = np.unravel_index(distances.argmin(), distances.shape)
    if distances[one, other] < _SMALLEST_DISTANCE:
        raise UserError(
            f"The prompts '{names[one]}' and '{names[other]}' cannot be told apart by their embeddings. Reword one."
        )


def principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """Return the first `count` principal axes of some rows, with zeros for those that too few rows cannot give."""
    from sklearn.decomposition import PCA  # takes a second, and only a new run needs it

    axes = np.zeros((count, rows.shape[1]), np.float32)
    found = min(count, len(rows) - 1)
    if found > 0 and np.ptp(rows, axis=0).any():
        axes[:found] = PCA(found, svd_solver="full").fit(rows).components_
    return axes
