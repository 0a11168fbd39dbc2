"""Guesses at which differences between messages matter to a prompt, made from the messages alone.

A view is a covariance for the weights of the messages' coordinates. The outcomes then say which view to believe.
"""

import numpy as np
from scipy.spatial.distance import cdist

SAMPLE = 300  # messages, among which neighbours are looked for
NEIGHBOURS_SHARE = 0.1  # of those
FEWEST_NEIGHBOURS = 3

_ANY_DIRECTION = 1e-3  # the share of a view that is spread evenly, so that enough outcomes can overrule it


def views_of(coordinates: np.ndarray) -> np.ndarray:
    """Return the views of centred coordinates, as [views, axes, axes]. Under each, an effect has a variance of about 1.

    The first favours the main ways in which all messages differ. Those are often their topics, while a prompt suits
    what the user wants. So the second favours the ways in which a message differs from others on its own topic.
    """
    overall = _covariance(coordinates)
    among_neighbours = _covariance(_departures_from_neighbours(coordinates))
    return np.array([_view(overall, overall), _view(among_neighbours, overall)])


def _departures_from_neighbours(coordinates: np.ndarray) -> np.ndarray:
    sample = coordinates[np.linspace(0, len(coordinates) - 1, min(len(coordinates), SAMPLE), dtype=int)]
    distances = cdist(sample, sample, "sqeuclidean")
    count = max(FEWEST_NEIGHBOURS, int(NEIGHBOURS_SHARE * len(sample)))
    is_near = distances <= np.partition(distances, count - 1)[:, [count - 1]]
    return sample - is_near @ sample / is_near.sum(1, keepdims=True)


def _covariance(centred: np.ndarray) -> np.ndarray:
    return centred.T @ centred / len(centred)


def _view(favoured: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """Square a covariance, so that its leading directions lead by more, and scale it."""
    evenly = np.eye(len(overall))
    view = favoured @ favoured + np.finfo(np.float32).eps * evenly  # neighbours may all be the same message
    return view / (np.vdot(view, overall) or 1) + _ANY_DIRECTION * evenly
