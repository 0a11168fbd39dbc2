"""An optimiser's state as plain arrays: torch would pickle it."""

import torch

from parl.runs import Tensors


def optimizer_state(optimizer: torch.optim.Optimizer) -> Tensors:
    state = optimizer.state_dict()["state"]
    return {f"{index}/{name}": value.cpu().numpy() for index, parts in state.items() for name, value in parts.items()}


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: Tensors) -> None:
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key, array in tensors.items():
        index, name = key.split("/")
        state.setdefault(int(index), {})[name] = torch.tensor(array)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
