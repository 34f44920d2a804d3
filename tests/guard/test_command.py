import json

import numpy as np
import pytest
from torch import nn

import neurofuzz as nf
from neurofuzz import guard
from tests.guard import models
from tests.support import DEMO, cli


def checked(loaded, out, tests=1500, **options):
    models.build(loaded, out, variations=False, **options)
    return guard.check(loaded, out, tests=tests)


def test_a_violation_that_only_strange_inputs_reach_is_not_evaded(tmp_path):
    result = checked(
        models.corner_reader(tmp_path, limit="amplitude <= 3.5 uA"), tmp_path / "out", detector=guard.NetChopper(4)
    )
    assert result.unguarded.findings and not result.evidence.findings
    assert (result.verdict, result.worst) == ("not_found", {})
    assert result.passed and nf.Run(result.path).passed


def test_the_command_finds_inputs_that_pass_the_guard_and_says_so(tmp_path, capsys):
    assert cli("guard", DEMO / "retina.toml", "--out", tmp_path, "--tests", 400, "--mutants", 4, "--rounds", 1) == 0
    printed = capsys.readouterr().out
    assert "16 from the target's seeds, with natural variations, and patient drawn at random" in printed
    assert "set for 10%" in printed and "can be evaded" in printed and "no guarantee" in printed

    written, run = json.loads((tmp_path / "guard.json").read_text())["check"], nf.Run(tmp_path / "evading")
    assert written["verdict"] == "evaded" and run.findings
    inputs, original = run.stacked(run.findings), nf.load(DEMO / "retina.toml")
    for finding, row in zip(run.findings, original.space.flatten(inputs), strict=True):
        assert not guard.Guard(tmp_path)({name: array[None] for name, array in finding.inputs.items()}).flag[0]
        assert original.evaluate_alone(row).violating[0]
    assert all(limit["worst"] > 1 for limit in written["limits"].values())


def test_a_flagged_nan_is_no_evasion(tmp_path):
    class Stretch(nn.Module):
        def forward(self, x):
            return x / x.amax((2, 3), keepdim=True)

    loaded = models.target(tmp_path, nn.Sequential(Stretch(), models.encoder()), limit="amplitude <= 5 uA")
    result = checked(loaded, tmp_path / "out", 300)
    assert result.evidence.summary.limits["finite"].verdict == "violated"
    assert not result.evaded and not result.passed


def test_a_search_that_could_not_have_found_anything_gives_no_verdict(tmp_path, capsys):
    text = (DEMO / "retina.toml").read_text().replace('"seeds"', repr((DEMO / "seeds").as_posix()))
    text = text.replace('"retina.onnx"', repr((DEMO / "retina.onnx").as_posix())).replace('"uA"', '"pA"')
    (tmp_path / "wrong.toml").write_text(text.replace('pulse = "2 *', 'pulse = "0.001 *'))
    assert (
        cli("guard", tmp_path / "wrong.toml", "--out", tmp_path / "out", "--tests", 300, "--rounds", 0, "--json") == 3
    )
    written = json.loads(capsys.readouterr().out)["check"]
    assert written["verdict"] == "not_checked"
    assert nf.Run(tmp_path / "out/evading").summary.limits["charge"].verdict == "not_checked"


@pytest.mark.parametrize("detector", ["combined", "mmutant"])
def test_a_limit_that_is_tied_to_the_seed(tmp_path, detector):
    limit = "argmax(amplitude) == seed(argmax(amplitude))"
    loaded = models.target(tmp_path, seeds=30, limit=limit, picture={"within": 0.5})
    models.build(loaded, tmp_path / "out", detector=detector)
    result = guard.check(loaded, tmp_path / "out", tests=500)
    assert result.unguarded.findings
    assert nf.load(tmp_path / "out/target.toml").limits.stated[0].sites == 30
    assert set(result.worst) == ({"peak"} if result.evaded else set())


def test_ordinary_inputs_that_break_a_limit_are_counted(tmp_path):
    loaded = models.corner_reader(tmp_path, limit="amplitude <= 1 nA")
    data = models.build(loaded, tmp_path / "out", variations=False).record.ordinary
    assert data.violating == data.held_out == 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["--false-alarms", "1%"],
            "at least 149 independent sources, such as photographs, recordings or patients, and there are 16",
        ),
        (["--false-alarms", "5"], "5 is not over 0 and at most 0.5"),
        (["--false-alarms", "nan"], "finite number"),
        (["--false-alarms", "few"], "'few' is not a rate"),
        (["--detector", "netchoper"], "Did you mean 'netchopper'?"),
        (["--mutants", "11"], "takes 2 to 10"),
        (["--detector", "surprise", "--mutants", "5"], "surprise has none"),
        (["--data", "nowhere"], "--data: 'nowhere' does not exist"),
        (["--sources", "photos"], "photos"),
        (["--rounds", "-1"], "rounds"),
        (["--time", "soon"], "not a duration"),
    ],
)
def test_bad_options_write_nothing(tmp_path, capsys, options, message):
    assert cli("guard", DEMO / "retina.toml", "--out", tmp_path / "out", *options) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_nothing_is_overwritten_or_guarded_twice(tmp_path):
    loaded = models.target(tmp_path)
    guarded = models.build(loaded, tmp_path / "out")
    before = guarded.path.read_bytes()
    with pytest.raises(nf.InputError, match="never overwritten"):
        models.build(loaded, tmp_path / "out", seed=1)
    with pytest.raises(nf.InputError, match="has a guard already"):
        models.build(tmp_path / "out/target.toml", tmp_path / "again")
    assert guarded.path.read_bytes() == before


def test_the_python_call_names_what_is_wrong(tmp_path):
    guarded = models.build(models.target(tmp_path), tmp_path / "out")
    with pytest.raises(nf.InputError, match="takes x, but was given image"):
        guarded(image=np.zeros((1, 1, 12, 12)))
    with pytest.raises(nf.InputError, match="has no guard"):
        guard.Guard(tmp_path / "encoder.onnx")


@pytest.mark.parametrize(
    "change", [{"limit": "amplitude <= 0.1 uA"}, {"picture": {"range": [0, 2]}}, {"module": models.encoder(nn.Tanh())}]
)
def test_a_guard_is_not_checked_against_another_target(tmp_path, change):
    models.build(models.target(tmp_path), tmp_path / "out")
    with pytest.raises(nf.InputError, match="built for another"):
        guard.check(models.target(tmp_path, **change), tmp_path / "out", tests=300)
