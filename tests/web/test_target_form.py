import tomllib

import pytest

from neurofuzz.errors import InputError
from neurofuzz.target.loading import read_spec
from neurofuzz.web import target_text
from neurofuzz.web.intake.targets import given_keys
from neurofuzz.web.pages import target_form
from tests.support import DEMO

RICH = {
    "format": 1,
    "model": {"path": "m.onnx", "outputs": ["inner"]},
    "inputs": {
        "x": {"shape": [2, 1], "range": [0.0, 1e-07], "levels": 256, "natural": False},
        "y": {"shape": [2, 1], "low": [[0.05], [10.0]], "high": 20, "within": 0.5},
    },
    "signals": {"a": {"from": "out", "unit": "uA", "signed": True}, "b": {"value": [1.0, 2.0], "unit": "ms"}},
    "limits": {"shannon": {"preset": "shannon"}, "peak": {"holds": "a <=\n1 uA", "exact": True}},
    "search": {"strategy": "random"},
}


def edited(table, row, keys=RICH, **fields):
    rows = target_form.rows_of(keys)
    rows[table][row] |= fields
    return target_form.applied(rows, keys)[table]


def test_saving_an_untouched_form_changes_nothing():
    assert target_form.applied(target_form.rows_of(RICH), RICH) == RICH


def test_the_form_says_what_it_does_not_show():
    hidden = ["search", "model.outputs", "inputs.x.levels", "signals.a.signed", "limits.shannon.preset"]
    assert target_form.unshown(RICH) == [*hidden, "limits.peak.exact"]


def test_numbers_are_shown_as_one_would_type_them():
    inputs = {"inputs": tomllib.loads((DEMO / "retina.toml").read_text())["inputs"] | RICH["inputs"]}
    shown = [(row["low"], row["high"]) for row in target_form.rows_of(inputs)["inputs"]]
    assert shown == [("0", "1"), ("0.4, 20", "0.6, 40"), ("0", "1e-07"), ("[[0.05], [10]]", "20")]


def test_a_renamed_row_keeps_its_other_keys():
    assert edited("signals", 0, name="c", unit="mA")["c"] == {"from": "out", "unit": "mA", "signed": True}


@pytest.mark.parametrize(
    ("fields", "bounds"),
    [
        ({"low": "−.5"}, {"range": [-0.5, 1e-07]}),
        ({"high": "1, +2E1"}, {"low": 0.0, "high": [1, 20.0]}),
        ({"high": "[1,2]"}, {"low": 0.0, "high": [1, 2]}),
        ({"low": "", "high": "", "value": "3"}, {"value": 3}),
        ({"shape": "2 × 1"}, {"range": [0.0, 1e-07]}),
    ],
)
def test_bounds_are_read(fields, bounds):
    assert edited("inputs", 0, **fields)["x"] == {"shape": [2, 1], "levels": 256, "natural": False} | bounds


@pytest.mark.parametrize("text", ["0,5", "1,000", "5 uA", "1 2", "null", "NaN", "1e999", "[" * 5000, "1..2", '"1"'])
def test_a_number_that_could_be_misread_is_refused(text):
    with pytest.raises(InputError, match=r"inputs\.x\.high"):
        edited("inputs", 0, high=text)


@pytest.mark.parametrize(("name", "reason"), [("", "has no name"), ("shannon", "Two limits")])
def test_a_limit_is_never_dropped_unseen(name, reason):
    with pytest.raises(InputError, match=reason):
        edited("limits", 1, name=name)


def test_saving_the_form_keeps_the_comments_of_the_file():
    text = (DEMO / "retina.toml").read_text()
    old = given_keys(read_spec(DEMO / "retina.toml"))
    rows = target_form.rows_of(old)
    rows["limits"][1]["holds"] = "amplitude * phase <= 200 nC"
    rows["signals"][1]["unit"] = "mA"
    del rows["limits"][3]
    rows["limits"].append({"was": "", "name": "peak", "holds": "amplitude <= 1 mA", "source": 'The "manual"'})
    expected = text.replace("250 nC", "200 nC").replace('"uA" }', '"mA" }').partition("active =")[0]
    expected += 'peak = {holds = "amplitude <= 1 mA", source = "The \\"manual\\""}\n'
    assert target_text.rewritten(text, old, target_form.applied(rows, old)) == expected


@pytest.mark.parametrize(
    "text",
    [
        'format = 1\nmodel.path = "m.onnx"\ninputs = { x = { shape = [1] } }\nlimits.peak.holds = "a <= 1"',
        'format = 1\n[model]\npath = "models\\m.onnx"\n[inputs.x]\nshape = [1]\n[limits.peak]\nholds = "a <= 1"',
    ],
)
def test_the_file_says_what_the_form_says_however_it_was_written(tmp_path, text):
    (path := tmp_path / "target.toml").write_text(text)
    new = RICH | {"notes": "a\nb", "device": {"electrodes": [{"name": "a"}]}}
    path.write_text(target_text.rewritten(text, given_keys(read_spec(path)), new))
    assert given_keys(read_spec(path)) == new
