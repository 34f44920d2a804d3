"""The usual hand-written limiters, in PyTorch and as their ONNX exports: proved, or the unsafe step is named."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz.prove import prove
from neurofuzz.relational import prove_limits
from neurofuzz.remedy_files.writing import onnx_of

N, TOTAL, AIM = 24, "sum(amplitude) <= 600 uA", 599.99
COUNT, CAP = "count(amplitude > 20 uA) <= 5", "amplitude <= 100 uA"


class Encoder(nn.Module):
    def __init__(self, limiter):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.limiter = nn.Linear(4, N), limiter

    def forward(self, x):
        return self.limiter(200 * torch.relu(self.layer(x)))


def total(x):
    return x.sum(1, keepdim=True)


def strongest(x):
    values, places = x.topk(5, 1)
    return torch.zeros_like(x).scatter(1, places, values)


def rescaled(x, bound=AIM):
    return x * torch.clamp(bound / (total(x) + 1e-8), max=1.0)


def target_of(limiter, limits, folder=None):
    """With a folder, of the module's export to ONNX."""
    keys = {
        "inputs": {"x": {"shape": [4], "range": [0, 1]}},
        "signals": {"amplitude": {"from": "output", "unit": "uA"}},
        "limits": {f"limit{n}": text for n, text in enumerate(limits)},
    }
    target = nf.load(keys, Encoder(limiter))
    if folder:
        onnx.save(onnx_of(target), folder / "model.onnx")
    return nf.load(keys, folder / "model.onnx") if folder else target


SAFE = {
    "an epsilon": (rescaled, [TOTAL]),
    "magnitudes": (lambda x: x * (AIM / total(x.abs())).clamp(max=1), [TOTAL]),
    "a floor under the total": (lambda x: x * AIM / total(x).clamp(min=AIM), [TOTAL]),
    "a divisor": (lambda x: x / (total(x) / AIM).clamp(min=1), [TOTAL]),
    "a choice": (lambda x: torch.where(total(x) > AIM, x / total(x) * AIM, x), [TOTAL]),
    "always": (lambda x: AIM * x / (total(x) + 1e-6), [TOTAL]),
    "in doubles, on the bound": (lambda x: rescaled(x.double(), 600).float(), [TOTAL]),
    "values put back": (strongest, [COUNT]),
    "a mask": (lambda x: x * torch.zeros_like(x).scatter(1, x.topk(5, 1).indices, 1.0), [COUNT]),
    "gathered": (lambda x: torch.zeros_like(x).scatter(1, i := x.abs().topk(5, 1)[1], x.gather(1, i)), [COUNT]),
    "over the sixth": (lambda x: torch.where(x > x.topk(6, 1).values[:, -1:], x, 0.0), [COUNT]),
    "all three": (lambda x: rescaled(strongest(x.clamp(0, 100)), 299.99), [CAP, COUNT, "sum(amplitude) <= 300 uA"]),
    "in another order": (lambda x: strongest(rescaled(x)).clamp(max=100), [CAP, COUNT, TOTAL]),
    "a product": (
        lambda x: torch.cat([x[:, :12] * (900 / (x[:, :12] * x[:, 12:] + 1e-9)).clamp(max=1), x[:, 12:]], 1),
        ["amplitude[:12] * amplitude[12:] <= 900 uA * 1 uA"],
    ),
}


@pytest.mark.parametrize("name", SAFE)
def test_a_safe_limiter_is_proved_in_onnx(name, tmp_path):
    assert all(each.holds for each in prove_limits(target_of(*SAFE[name], tmp_path)).values())


@pytest.mark.parametrize("name", ["all three", "a mask", "a choice"])
def test_and_in_pytorch(name):
    assert all(each.holds for each in prove_limits(target_of(*SAFE[name])).values())


UNSAFE = {
    "ties": (lambda x: x * (x >= x.topk(5, 1).values[:, -1:]), COUNT, "limit0", "Mul"),
    "one too many": (strongest, "count(amplitude > 20 uA) <= 4", "limit0", "Scatter"),
    "raised again": (lambda x: rescaled(x).clamp(min=5), TOTAL, "limit0", "Clip"),
    "the wrong bound": (lambda x: rescaled(x, 610), TOTAL, "limit0", "Mul"),
    "a total of both signs": (lambda x: (x - 50) * (AIM / total(x - 50).clamp(min=AIM)), TOTAL, "limit0", "Mul"),
    "nothing over nothing": (lambda x: (y := (x - 200).relu()) / total(y) * AIM, TOTAL, "finite", "Div"),
}


@pytest.mark.parametrize("name", UNSAFE)
def test_an_unsafe_limiter_is_not_proved_and_the_step_is_named_with_values_that_break_it(name, tmp_path):
    limiter, text, broken, step = UNSAFE[name]
    target = target_of(limiter, [text], tmp_path)
    found = prove_limits(target)[broken]
    assert not found.holds and found.unsafe_step.startswith(step) and "is unsafe: given" in found.unsafe_step
    (inner,) = found.counterexample.values()
    output = limiter(200 * torch.relu(torch.tensor(inner))).numpy()
    assert target.judge(np.zeros((1, 4), np.float32), {"output": output}).violating.all()


def test_a_total_that_is_aimed_at_the_very_bound_is_open_by_its_rounding(tmp_path):
    found = prove_limits(target_of(lambda x: rescaled(x, 600), [TOTAL], tmp_path))["limit0"]
    assert (
        not found.holds
        and "rounding in ReduceSum" in found.unsafe_step
        and "Aim the limiter at 0.9999" in found.unsafe_step
    )


def test_a_limiter_that_removes_nan_is_proved_whatever_comes_before_it(tmp_path):
    def limiter(x):
        return rescaled(torch.nan_to_num(torch.tan(x)).clamp(0, 100))

    for folder in (tmp_path, None):
        assert all(each.is_for_any_encoder for each in prove_limits(target_of(limiter, [CAP, TOTAL], folder)).values())
    without = prove_limits(target_of(lambda x: torch.tan(x).clamp(0, 100), [CAP], tmp_path))["limit0"]
    assert not without.holds and "given nan in every element" in without.unsafe_step


BY_BATCH = {
    "another row's total": lambda x: x * torch.clamp(AIM / (total(x[:1]) + 1e-8), max=1.0),
    "the batch's mean total": lambda x: x * torch.clamp(AIM / (total(x).mean(0, keepdim=True) + 1e-8), max=1.0),
    "a bound that grows with the batch": lambda x: rescaled(x, AIM * (1 + (torch.ones_like(x).sum(0) > 7)[0])),
}


@pytest.mark.parametrize("name", BY_BATCH)
def test_a_limiter_that_is_right_only_for_one_input_at_a_time_is_not_proved(name, tmp_path):
    keys = target_of(rescaled, [TOTAL]).spec.as_written()
    arguments = {"input_names": ["x"], "output_names": ["output"], "dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(Encoder(BY_BATCH[name]), (torch.ones(2, 4),), tmp_path / "model.onnx", dynamo=False, **arguments)
    assert not prove_limits(nf.load(keys, tmp_path / "model.onnx"))["limit0"].holds


def test_prove_gives_the_verdict_and_the_unsafe_step(tmp_path):
    run = prove(target_of(*SAFE["all three"], tmp_path), report=False)
    assert run.passed and run.summary.limits["limit2"].proof.method == "relational reasoning"
    run = prove(target_of(UNSAFE["raised again"][0], [TOTAL], tmp_path), time=1, report=False)
    assert run.summary.limits["limit0"].verdict == "violated"
    assert (
        "Clip" in run.summary.limits["limit0"].proof.unsafe_step and run.summary.limits["limit0"].proof.counterexample
    )


@pytest.mark.parametrize("shape", [(1, 2), (1, 225), (3, 60)])
def test_a_sum_in_pytorch_is_never_a_negative_zero(shape):
    zeros = torch.full(shape, -0.0)
    assert not torch.cat([zeros.sum(1), zeros.mean(1), zeros.T.sum(0)]).signbit().any()
