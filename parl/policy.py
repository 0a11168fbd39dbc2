"""A trained policy as plain arrays, so that serving needs no RL library."""

import numpy as np

from parl.prompts.spaces import ActionSpace


class Policy:
    """SAC's deterministic action (layers `0.weight`, `0.bias`, … with ReLU between them and tanh at the end), or
    ridge's: the point of the prompt with the best score (`scores.weight`, `scores.bias`)."""

    def __init__(self, tensors: dict[str, np.ndarray], space: ActionSpace) -> None:
        self.tensors, self._space = tensors, space

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if "scores.weight" in self.tensors:
            return self._space.points[self._layer("scores", observations).argmax(1)]
        x, last = observations, len(self.tensors) // 2 - 1
        for number in range(last):
            x = np.maximum(self._layer(str(number), x), 0)
        return np.tanh(self._layer(str(last), x)) * self._space.box.high

    def _layer(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self.tensors[f"{name}.weight"].T + self.tensors[f"{name}.bias"]
