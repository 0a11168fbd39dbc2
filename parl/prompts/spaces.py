"""Action spaces: how a point in a box becomes a prompt."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box

from parl.errors import UserError

MAX_DIMENSIONS = 8
SMALLEST_SHARE = 0.02  # a blend costs twice as much, which less than this is not worth


class Choice(NamedTuple):
    """What is sent: a prompt, by name, and in the `soft` space a second one with its share."""

    prompt: str
    blend: tuple[str, float] | None = None


class ActionSpace:
    """Each prompt has a point, and an action sends the prompt whose point is nearest."""

    def __init__(self, kind: str, names: Sequence[str], points: Any, bounds: Any) -> None:
        self.kind, self.names = kind, list(names)
        self.points = np.array(points, np.float32)
        self.box = Box(-np.array(bounds, np.float32), np.array(bounds, np.float32))

    def indices(self, actions: np.ndarray) -> np.ndarray:
        """For each row of `actions`, a position in `names`."""
        actions = np.asarray(actions, np.float32)
        if actions.shape[1:] != self.box.shape or not np.isfinite(actions).all():
            raise UserError(f"An action is {self.box.shape[0]} finite numbers, not {actions.tolist()}.")
        return self._cells(actions)

    def choices(self, actions: np.ndarray) -> list[Choice]:
        return [Choice(self.names[index]) for index in self.indices(actions)]

    def shares(self, actions: torch.Tensor) -> torch.Tensor:
        """Each prompt's part in the reply, along a new last axis."""
        cells = torch.from_numpy(self._cells(actions.detach().flatten(0, -2).numpy()))
        return torch.eye(len(self.names))[cells].unflatten(0, actions.shape[:-1])

    def _cells(self, actions: np.ndarray) -> np.ndarray:
        return np.square(actions[:, None] - self.points).sum(2).argmin(1)

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "names": self.names,
            "points": self.points.tolist(),
            "bounds": self.box.high.tolist(),
        }


class PaperSpace(ActionSpace):
    """The 2022 two numbers: the first picks the behaviour, and the second, above zero, adds the question."""

    NAMES = ("comfort", "comfort_ask", "advise", "advise_ask", "none", "ask", "praise", "praise_ask")

    def _cells(self, actions: np.ndarray) -> np.ndarray:
        return 2 * np.digitize(actions[:, 0], [-1, 0, 1]) + (actions[:, 1] > 0)


class SoftSpace(ActionSpace):
    """An action blends the next-token logits of its two nearest prompts."""

    def choices(self, actions: np.ndarray) -> list[Choice]:
        choices = []
        for nearest, shares in zip(
            self.indices(actions), self.shares(torch.tensor(actions).float()).numpy(), strict=True
        ):
            shares[nearest] = 0
            blend = self.names[shares.argmax()], float(shares.max())
            choices.append(Choice(self.names[nearest], blend if blend[1] >= SMALLEST_SHARE else None))
        return choices

    def shares(self, actions: torch.Tensor) -> torch.Tensor:
        """Inverse distance, less the third nearest's, so that a prompt fades out before another takes its place."""
        closeness = ((actions[..., None, :] - torch.from_numpy(self.points)).square().sum(-1) + 1e-12).rsqrt()
        third = closeness.topk(3).values[..., 2:] if len(self.names) > 2 else 0
        weights = (closeness - third).clamp(min=0) + 1e-9 * super().shares(actions)  # the latter settles a tie
        return weights / weights.sum(-1, keepdim=True)


SPACES = {"embedding": ActionSpace, "soft": SoftSpace, "paper": PaperSpace}


def space_from_json(stored: dict[str, Any]) -> ActionSpace:
    return SPACES[stored["kind"]](**stored)


def reachable_prompts(kind: str, prompts: dict[str, str]) -> dict[str, str]:
    """`paper` reaches eight. Where the set lacks a behaviour with the question, their two texts are joined."""
    if kind != "paper":
        return prompts
    joined = {f"{name}_ask": f"{text} {prompts['ask']}" for name, text in prompts.items() if "ask" in prompts}
    return {name: text for name, text in (prompts | joined | prompts).items() if name in PaperSpace.NAMES}


def build_space(kind: str, prompts: dict[str, str], embed: Callable[[list[str]], np.ndarray]) -> ActionSpace:
    if kind == "paper":
        if missing := [name for name in PaperSpace.NAMES if name not in prompts]:
            raise UserError(
                f"--action-space paper needs prompts named {', '.join(missing)}. Add them, or use --prompts paper."
            )
        points = [(behaviour, question) for behaviour in (-1.5, -0.5, 0.5, 1.5) for question in (-0.5, 0.5)]
        return PaperSpace(kind, PaperSpace.NAMES, points, (2, 1))
    if kind not in SPACES:
        raise UserError(f"There is no action space '{kind}'. Choose one of: {', '.join(SPACES)}.")

    embeddings = embed(list(prompts.values()))
    points = (embeddings - embeddings.mean(0)) @ principal_axes(embeddings, min(MAX_DIMENSIONS, len(prompts) - 1)).T
    # One scale for all axes: whitening would make the prompts equidistant.
    points *= 0.8 / max(np.abs(points).max(), 1e-3)
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.eye(len(points))
    if distances.min() < 1e-3:
        one, other = (list(prompts)[i] for i in np.unravel_index(distances.argmin(), distances.shape))
        raise UserError(f"The prompts '{one}' and '{other}' cannot be told apart by their embeddings. Reword one.")
    return SPACES[kind](kind, list(prompts), points, np.ones(points.shape[1]))


def principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """Always `count` axes: zeros where there are too few rows."""
    from sklearn.decomposition import PCA

    axes = np.zeros((count, rows.shape[1]), np.float32)
    if (found := min(count, len(rows) - 1)) > 0 and np.ptp(rows, axis=0).any():
        axes[:found] = PCA(found, svd_solver="full").fit(rows).components_
    return axes
