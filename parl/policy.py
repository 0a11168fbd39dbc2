"""A trained policy as plain arrays, so that serving needs no RL library."""

import numpy as np

from parl.prompts.spaces import ActionSpace


class Policy:
    """SAC's deterministic action: layers `0.weight`, `0.bias`, … with ReLU between them and tanh at the end."""

    def __init__(self, tensors: dict[str, np.ndarray], space: ActionSpace) -> None:
        self.tensors, self._space = tensors, space
        self._layers = [(tensors[f"{i}.weight"], tensors[f"{i}.bias"]) for i in range(len(tensors) // 2)]

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        x = observations
        for weight, bias in self._layers[:-1]:
            x = np.maximum(x @ weight.T + bias, 0)
        weight, bias = self._layers[-1]
        return np.tanh(x @ weight.T + bias) * self._space.box.high
