"""What a notebook can give `load` and a file can't: arrays, functions and its own Model."""

import numpy as np
import pytest
import torch

import neurofuzz as nf
from neurofuzz.models.base import Model
from neurofuzz.prove import prove
from tests.support import cli, target_for, write_target


def bright(x):
    return 120 * x


def seeded(seeds, **keys):
    return {"x": {"shape": (4,), "range": (0, 1), "seeds": seeds, **keys}}


@pytest.mark.parametrize("form", [np.asarray, torch.as_tensor, list])
def test_an_array_gives_the_seeds_that_its_file_would(tmp_path, form):
    seeds = np.random.default_rng(0).random((5, 4))
    np.save(tmp_path / "seeds.npy", seeds)
    from_file, from_array = (target_for(bright, inputs=seeded(each)) for each in (tmp_path / "seeds.npy", form(seeds)))
    np.testing.assert_array_equal(from_array.space.seeds.x, from_file.space.seeds.x)


@pytest.mark.parametrize(
    ("seeds", "message"),
    [
        (np.zeros((3, 5)), r"inputs.x.seeds: the array is float64 \[3, 5\]"),
        (np.full((3, 4), 2.0), "array #0: element 0 is 2, outside the range"),
        ([np.zeros(4), np.zeros(3)], "inputs.x.seeds: these are not one array"),
        (object(), "give a path or a NumPy array"),
    ],
)
def test_a_wrong_array_is_refused_by_its_key(seeds, message):
    with pytest.raises(nf.InputError, match=message):
        target_for(bright, inputs=seeded(seeds))


def test_labels_and_rows_may_be_arrays():
    inputs = seeded(np.eye(4), labels=np.arange(4), within=0.6)
    signals = {"scores": {"from": "output", "unit": "1"}}
    run = nf.fuzz(
        target_for(bright, inputs=inputs, signals=signals, limits={"kept": "argmax(scores) == label"}), tests=500
    )
    assert run.summary.sites == 4
    rows = target_for(bright, inputs={"x": {"shape": [4], "rows": np.eye(4)[:2] * [0.5, 0.9, 0, 0]}})
    assert nf.fuzz(rows, tests=200).summary.limits["peak"].worst == pytest.approx(1.08)


def test_a_file_takes_seeds_and_limits_as_arguments_and_its_run_says_so(tmp_path, capsys):
    path = write_target(tmp_path, "def model(x): return 90 * x")
    target = nf.load(path, seeds=np.full((2, 4), 0.25), limits={"total": lambda amplitude: amplitude.sum(1) / 300})
    run = nf.fuzz(target, tests=500, out=tmp_path / "run")
    assert (run.summary.target, len(target.space.seeds)) == ("target", 2)
    assert run.summary.limits["total"].worst == pytest.approx(1.2)
    assert run.replay().exit_code == 1
    # The stored run reads without the objects, and refuses to run without them.
    assert nf.Run(tmp_path / "run").findings[0].worst.ratio == pytest.approx(1.2)
    assert cli("report", tmp_path / "run") == 0
    assert cli("replay", tmp_path / "run") == 2
    assert "Python object" in capsys.readouterr().err


def test_a_ratio_steers_gradients_to_a_rare_violation():
    torch.manual_seed(0)
    model = torch.nn.Linear(200, 100, bias=False)
    worst = float(model.weight.detach()[7].clamp(min=0).sum())
    signals = {"amplitude": {"from": "output", "unit": "uA", "signed": True}}
    limits = {"seventh": lambda amplitude: np.maximum(amplitude[:, 7], 0) / (0.8 * worst)}
    run = nf.fuzz(target_for(model, (200,), limits, signals, search={"methods": "gradient"}), tests=2000)
    assert run.summary.limits["seventh"].worst > 1.1


def test_booleans_have_a_site_for_each_electrode_and_nan_breaks_them():
    run = nf.fuzz(target_for(bright, limits={"low": lambda amplitude: amplitude < [200, 100, 200, 100]}), tests=300)
    assert run.summary.limits["low"].sites == 2
    assert run.findings[0].worst.place in ("electrode 1", "electrode 3")
    undefined = target_for(lambda x: np.sqrt(x - 0.1), limits={"low": lambda amplitude: ~(amplitude > 5)})
    assert nf.fuzz(undefined, tests=300).summary.limits["low"].verdict == "violated"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda amplitude: amplitude.sum() <= 300, r"for 7 tests it returned bool \[\]"),
        (lambda amplitude: amplitude.sum(1) / amplitude.sum(), "depends on the other tests"),
        (lambda amplitude: None, "returned object"),
        (lambda amplitude: amplitude[:, 9], "raised IndexError"),
        (lambda amplitudes: amplitudes, "Did you mean 'amplitude'"),
        (lambda: True, "has no parameters"),
    ],
)
def test_a_function_that_would_check_something_else_is_refused(function, message):
    with pytest.raises(nf.InputError, match=f"limits.own: .*{message}"):
        target_for(bright, limits={"own": function})


def test_a_function_is_never_proved(tmp_path):
    target = target_for(
        torch.nn.Sigmoid(), limits={"own": lambda amplitude: amplitude / 5, "peak": "amplitude <= 5 uA"}
    )
    limits = prove(target, out=tmp_path, time=20, tests=300).summary.limits
    assert (limits["peak"].verdict, limits["own"].verdict) == ("proved", "not_found")


def test_a_loosened_function_fixes_nothing_and_a_better_model_does():
    def under(bound):
        return {"own": lambda amplitude: amplitude / bound}

    old = nf.fuzz(target_for(bright, limits=under(100)), tests=300)
    assert old.replay(target_for(bright, limits=under(150))).exit_code == 3
    assert old.replay(target_for(lambda x: 95 * x, limits=under(100))).exit_code == 0


def test_a_users_own_model_class():
    class Stimulator(Model):
        kind = "stimulator"

        def run(self, inputs):
            return {"output": 120 * inputs["x"]}

    assert nf.fuzz(target_for(Stimulator()), tests=300).summary.sites == 4


class Scaled(torch.nn.Module):
    def forward(self, x):
        return 120 * x


def test_a_compiled_module():
    assert nf.fuzz(target_for(torch.compile(Scaled(), backend="eager")), tests=200).summary.sites == 4
