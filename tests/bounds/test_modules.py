"""A proof of a PyTorch module is of the code that runs when it is called."""

import contextlib
import functools
import itertools
import logging
import time

import pytest
import torch
from torch import nn

from neurofuzz.bounds import Proofs
from tests.support import cli, summary_of, target_for, write_target

CALLS = {"count": 0}


class Encoder(nn.Module):
    """Gives 950 uA on a spike that no probe meets, unless `finish` clamps it."""

    def __init__(self, finish):
        super().__init__()
        self.finish, self.ticks = finish, None
        self.register_buffer("spot", torch.tensor([0.3125, 0.6875]))
        self.register_buffer("memory", torch.zeros(1))

    def forward(self, x):
        spike = torch.relu(1 - 1e4 * (x - self.spot).abs().sum(1, keepdim=True))
        return self.finish(self, 40 + 20 * x + 900 * spike)


def proofs_of(module, **tables):
    return Proofs(target_for(module, (2,), {"peak": "amplitude <= 150 uA"}, **tables), is_quick=False)


def capped(y):
    return y.clamp(max=150)


def unless_a_check_fails(_, y):
    try:
        torch.linalg.cholesky((500 - y)[..., None, None])
    except RuntimeError:
        return y
    return capped(y)


def unless_the_value_is_read(_, y):
    with contextlib.suppress(Exception):
        if y.max().item() > 500:
            return y
    return capped(y)


def counting_in_a_global(_, y):
    CALLS["count"] += 1
    return y if CALLS["count"] > 10**9 else capped(y)


def counting_on_a_tensor(self, y):
    self.spot.count = getattr(self.spot, "count", 0) + 1
    return y if self.spot.count > 10**9 else capped(y)


def counting_with_an_iterator(self, y):
    self.ticks = self.ticks or itertools.count()
    return y if next(self.ticks) > 10**9 else capped(y)


def remembering_in_place(self, y):
    self.memory.data.add_((y - 500).relu().sum())
    return capped(y) + self.memory


def remembering_the_first_input(self, y):
    out = capped(y) + self.memory
    if self.ticks is None:
        self.memory, self.ticks = (y[0, :1] - 500).relu(), True
    return out


def beyond_the_hundredth_row(_, y):
    return torch.cat([capped(y[:100]), y[100:]])


UNSAFE = {
    "compiling": (lambda _, y: capped(y) if torch.compiler.is_compiling() else y, "runs other operations"),
    "compiling, no branch": (lambda _, y: y.clamp(max=950 - 800 * torch.compiler.is_exporting()), "other operations"),
    "dynamo": (lambda _, y: y if torch.compiler.is_dynamo_compiling() else capped(y), "under torch.compile"),
    "real tensors": (lambda _, y: y if type(y) is torch.Tensor else capped(y), "runs other operations"),
    "gradients": (lambda _, y: y if torch.is_grad_enabled() else capped(y), "while gradients are on"),
    "inference": (lambda _, y: y if torch.is_inference_mode_enabled() else capped(y), "is_inference_mode_enabled"),
    "one size": (lambda _, y: capped(y) if len(y) == 1 else y, "batch"),
    "all sizes but one": (lambda _, y: y if y.shape[0] == 37 else capped(y), "another batch size"),
    "size as a number": (lambda _, y: y.clamp(max=150 + 800 * (y.shape[0] // 64)), "another batch size"),
    "size unless compiling": (
        lambda _, y: y if not torch.compiler.is_compiling() and len(y) > 64 else capped(y),
        "another batch size",
    ),
    "size as a sum": (lambda _, y: y.clamp(max=150 + 800.0 * (torch.ones_like(y).sum(0) > 63)), "size of its batch"),
    "first row": (lambda _, y: torch.cat([capped(y[:1]), y[1:]]), "batch"),
    "later rows": (beyond_the_hundredth_row, "batch"),
    "failing check": (unless_a_check_fails, "catches exceptions"),
    "value": (unless_the_value_is_read, "reads a tensor's values"),
    "clock": (lambda _, y: y if time.time() > 1e11 else capped(y), "calls time()"),
    "global": (counting_in_a_global, "its own state"),
    "on a tensor": (counting_on_a_tensor, "sets 'count'"),
    "iterator": (counting_with_an_iterator, "its own state"),
    "first input": (remembering_the_first_input, "its own state"),
    "buffer": (remembering_in_place, "its own state"),
}


@pytest.mark.parametrize("case", UNSAFE)
def test_a_module_that_clamps_only_sometimes_is_not_proved(case):
    finish, reason = UNSAFE[case]
    proofs = proofs_of(Encoder(finish))
    assert not proofs.is_proved(0)
    assert not proofs.proved[:2].any()
    assert reason in proofs.obstacle(0)


def test_a_hook_counts():
    module = Encoder(lambda _, y: y)
    module.register_forward_hook(lambda _, __, y: capped(y) if torch.compiler.is_compiling() else None)
    assert "runs other operations" in proofs_of(module).obstacle(0)


def ordinary(self, y):
    logging.getLogger(__name__).debug("called")
    if self.ticks is None:
        self.ticks = torch.ones(2)
    try:
        out = torch.zeros(len(y), 2, dtype=next(self.buffers()).dtype)
        out[:, 0] = y.view(y.size(0), -1)[:, 0]
        return capped(out * self.ticks)
    except RuntimeError as error:
        raise ValueError("the input has the wrong shape") from error


def test_ordinary_uses_of_sizes_caches_and_exceptions_are_proved():
    proofs = proofs_of(Encoder(ordinary))
    assert proofs.is_proved(0), proofs.obstacle(0)


def test_an_input_that_is_withheld_does_not_hide_the_graph():
    inputs = {"x": {"shape": [2], "range": [0, 1]}, "cap": {"shape": [1], "range": [150, 200], "to_model": False}}
    proofs = proofs_of(Encoder(lambda _, y: capped(y)), inputs=inputs)
    assert proofs.is_proved(0), proofs.obstacle(0)


def test_a_saved_program_that_computes_with_its_batch_size_is_not_proved(tmp_path):
    module, batch = Encoder(lambda _, y: y.clamp(max=150 + 800 * (y.shape[0] // 64))), torch.export.Dim("batch")
    torch.export.save(
        torch.export.export(module, (torch.zeros(2, 2),), dynamic_shapes=({0: batch},)), tmp_path / "m.pt2"
    )
    assert "size of its batch" in proofs_of(tmp_path / "m.pt2").obstacle(0)


def test_the_command_says_that_only_the_export_keeps_the_limit(tmp_path, capsys):
    code = """
        import torch
        class Encoder(torch.nn.Module):
            def forward(self, x):
                y = 40 + 20 * x + 900 * torch.relu(1 - 1e6 * (x - 0.3125).abs().sum(1, keepdim=True))
                return y.clamp(max=100) if torch.compiler.is_compiling() else y
        model = Encoder()
    """
    assert cli("prove", write_target(tmp_path, code), "--out", tmp_path / "run", "--time", "0.5s") == 3
    assert "runs other operations. The export keeps this limit" in " ".join(capsys.readouterr().out.split())
    assert summary_of(tmp_path / "run")["limits"]["peak"]["verdict"] == "not_found"


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs PyTorch 2.9")
@pytest.mark.parametrize(("backend", "is_tight"), [("cuda", True), ("mkldnn", False)])
def test_tf32_widens_the_bounds_only_where_it_may_reach_the_cpu(request, backend, is_tight):
    owner = getattr(torch.backends, backend).matmul
    request.addfinalizer(functools.partial(setattr, owner, "fp32_precision", owner.fp32_precision))
    owner.fp32_precision = "tf32"
    module = nn.Linear(2, 1, bias=False)
    nn.init.constant_(module.weight, 50)
    limits = {"loose": "amplitude <= 101 uA", "tight": "amplitude <= 100.01 uA"}
    proofs = Proofs(target_for(module, (2,), limits), is_quick=False)
    assert [proofs.is_proved(0), proofs.is_proved(1)] == [True, is_tight]
