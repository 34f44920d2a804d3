import torch


def prepare(folder):
    return {"simulator": lambda stimulus: stimulus.mean((1, 2)).reshape(-1, 1, 1, 1)}


def check(variables):
    outputs, inputs = {"stimulus": torch.ones(2, 100, 3)}, {"image": torch.zeros(2, 32, 32, 1)}
    assert variables["percept_loss"](outputs, inputs, None) == 1
