"""Each mistake gets exit 2, and one line that names the file, the key and the remedy."""

import shutil

import pytest

from tests.support import DEMO, cli

LIMITS = (DEMO / "retina.toml").read_text().partition("[limits]")[2]


@pytest.fixture
def target(tmp_path):
    return shutil.copytree(DEMO, tmp_path / "demo") / "retina.toml"


def refusal(capsys, target, *more):
    out = target.parent / "run"
    assert cli("run", target, "--out", out, "--tests", 10, *more) == 2
    printed = capsys.readouterr()
    assert not out.exists()
    assert printed.out == ""
    assert printed.err.count("\n") == 1
    return printed.err


@pytest.mark.parametrize(
    ("old", "new", "key", "remedy"),
    [
        ("[32, 32, 1]", "[28, 28, 1]", "inputs.image.shape", "[32, 32, 1]"),
        ("[32, 32, 1]", "[1, 32, 32, 1]", "inputs.image.shape", "without its batch axis"),
        ("[32, 32, 1]", "[99999, 99999, 1]", "inputs.image.shape", "over the limit"),
        ("layout =", "layuot =", "inputs.image.layuot", "Did you mean 'layout'"),
        ("[limits]", "[limit]", "limit", "Did you mean 'limits'"),
        ('unit = "uA"', 'units = "uA"', "signals.amplitude.units", "Did you mean 'unit'"),
        (', unit = "uA"', "", "signals.amplitude", "needs a unit"),
        ('unit = "uA"', 'unit = "ua"', "signals.amplitude", "Did you mean 'uA'"),
        ("stimulus[:, 1]", "stimuls[:, 1]", "signals.amplitude", "Did you mean 'stimulus'"),
        ("stimulus[:, 1]", "stimulus[:, :, 1]", "signals.amplitude", "leave out the batch axis"),
        ("250 nC", "0,25 uC", "limits.charge", "with a point"),
        ("4 mA", "4 ma", "limits.current", "Did you mean 'mA'"),
        ("250 nC", "250 uA", "limits.charge", "a charge can't be compared with a current"),
        (LIMITS, "", "limits", "Add one"),
        ("pulse =", "finite =", "limits.finite", "Choose another"),
        ("[inputs.image]", "[inputs.imag]", "inputs.imag", "Did you mean 'image'"),
        ("range = [0, 1]", "range = [1, 0]", "inputs.image.range", "Swap"),
        ("range = [0, 1]", "range = [0, inf]", "inputs.image.range", "finite"),
        ("range = [0, 1]", "", "inputs.image", "range = [low, high]"),
        ("low = [0.4, 20.0]", "low = [0.4, 20.0, 1]", "inputs.patient.low", "Give one, or 2"),
        ("low = [0.4, 20.0]", 'low = ["0.4", 20.0]', "inputs.patient.low", "without quotes"),
        ('seeds = "seeds"', 'seeds = "nowhere"', "inputs.image.seeds", "relative to the target file"),
        ('"retina.onnx"', '"gone.onnx"', "model.path", "Check the path"),
        ("range = [0, 1]", "boxes = [{ low = 0, hi = 1 }]", "inputs.image.boxes.hi", "Did you mean 'high'"),
        ('"HWC"', '"CHW"', "inputs.image.layout", 'likely "HWC"'),
        ('seeds = "seeds"', 'seeds = "~nobody-here/a"', "inputs.image.seeds", "full path"),
        ('"retina.onnx"', '"~nobody-here/a.onnx"', "model.path", "full path"),
        ('"retina.onnx"', f'"{"a" * 5000}.onnx"', "model.path", "Check the path"),
        ("range = [0, 1]", f"range = [0, {'9' * 5000}]", "range", "too large"),
        ("range = [0, 1]", f"range = [0, 0x{'f' * 5000}]", "inputs.image.range", "too large"),
        ("250 nC", f"{'9' * 5000} nC", "limits.charge", "smaller"),
        ("format = 1", "format = 2", "format", "upgrade"),
        ("format = 1", "", "format", "format = 1"),
        ('"HWC"', "“HWC”", "not valid TOML", "straight quotes"),
        ("format = 1", "format = 1\nnotes = " + "[" * 5000, "nested too deeply", "Flatten"),
        ("format = 1", "format = 1\n#" + "x" * 5_000_000, "over the size limit", "smaller"),
    ],
    ids=lambda value: value[:25],
)
def test_mistakes_in_the_target(capsys, target, old, new, key, remedy):
    target.write_text(target.read_text().replace(old, new), encoding="utf-8")
    message = refusal(capsys, target)
    assert all(part in message for part in ("retina.toml", key, remedy)), message


def test_a_truncated_model(capsys, target):
    model = target.with_suffix(".onnx")
    model.write_bytes(model.read_bytes()[:5000])
    assert "model.path" in refusal(capsys, target)


def test_an_unreadable_picture(capsys, target):
    picture = next((target.parent / "seeds").iterdir())
    picture.write_bytes(picture.read_bytes()[:60])
    assert f"inputs.image.seeds: {picture} can't be read" in refusal(capsys, target)


def test_an_empty_seed_folder(capsys, target):
    for picture in (target.parent / "seeds").iterdir():
        picture.unlink()
    assert "holds no seeds" in refusal(capsys, target)


def test_text_that_is_not_utf8(capsys, target):
    target.write_text(target.read_text(), encoding="utf-16")
    assert "Save it as UTF-8" in refusal(capsys, target)


@pytest.mark.parametrize(
    ("option", "value", "remedy"),
    [
        ("--strategy", "vo-kvmp", "Did you mean 'vo-kmvp'"),
        ("--time", "soon", "90s"),
        ("--device", "tpu", "cpu"),
        ("--set", "bacth=3", "Did you mean 'batch'"),
    ],
)
def test_mistakes_on_the_command_line(capsys, target, option, value, remedy):
    assert remedy in refusal(capsys, target, option, value)


def test_a_file_saved_on_windows_gives_the_same_result(capsys, target):
    assert cli("check", target) == 0
    clean = capsys.readouterr().out
    shutil.move(target.parent / "seeds", target.parent / "new" / "test")
    text = target.read_text().replace('"seeds"', r'"new\test"').replace('"retina.onnx"', r'".\retina.onnx"')
    target.write_bytes(b"\xef\xbb\xbf" + text.replace('"uA"', '"µA"').replace("\n", "\r\n").encode())
    assert cli("check", target) == 0
    assert capsys.readouterr().out == clean
