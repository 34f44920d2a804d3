import tomllib

import pytest

from neurofuzz.errors import InputError
from neurofuzz.target.loading import load, read_spec
from neurofuzz.web import target_text
from neurofuzz.web.intake.targets import given_keys
from neurofuzz.web.pages import target_errors, target_form
from tests.support import DEMO
from tests.web import samples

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


@pytest.mark.parametrize(("name", "reason"), [("", "has no name"), ("shannon", "two limits")])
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


@pytest.mark.parametrize(
    ("table", "typed", "field", "words"),
    [
        ("inputs", {"high": ""}, "low", "Fill in both Lowest and Highest"),
        ("inputs", {"value": "1"}, "low", "or else only the fixed value"),
        ("inputs", {"low": "2"}, "low", "Lowest, 2, is above Highest, 1."),
        ("inputs", {"high": "5 uA"}, "high", "and no unit"),
        ("inputs", {"high": "1, 2, 3"}, "high", "3 numbers don't fit"),
        ("inputs", {"shape": ""}, "shape", "Fill this in."),
        ("inputs", {"shape": "4.5"}, "shape", "a whole number"),
        ("inputs", {"layout": "HW"}, "layout", "HW needs 2 axes"),
        ("inputs", {"within": "-1"}, "within", "greater than 0"),
        ("inputs", {"natural": "yes"}, "natural", "Choose a Layout"),
        ("signals", {"unit": ""}, "unit", "Give the unit"),
        ("signals", {"unit": "ua"}, "unit", "Did you mean 'uA'"),
        ("signals", {"from": "z"}, "from", "no output 'z'"),
        ("signals", {"value": "2 ms"}, "from", "but not both"),
        ("signals", {"from": "", "unit": "", "value": "2 mss"}, "value", "Unknown unit"),
        ("signals", {"from": "", "unit": "ms", "value": "2 ms"}, "unit", "Clear Unit"),
        ("signals", {"name": "my amplitude"}, "name", "can't use this name"),
        ("signals", {"name": ""}, "name", "has no name"),
        ("limits", {"name": "finite"}, "name", "its name is taken"),
        ("limits", {"holds": "", "source": "a paper"}, "holds", "Write what must hold"),
        ("limits", {"holds": "amplitude <= 1 ua"}, "holds", "Did you mean 'uA'"),
        ("limits", {"holds": "amplitude <= -1 uA"}, "holds", "without its sign"),
        ("limits", {"holds": "amplitude * amplitude <= 1 uA"}, "holds", "A quantity in uA^2 can't"),
        ("limits", {"holds": "amplitude / (3 ms) <= 1 nC"}, "holds", "A quantity in uA/ms can't"),
        ("limits", {"holds": "amplitude * 3 Hz <= 1 nC"}, "holds", "A quantity in uA*Hz can't"),
    ],
)
def test_an_error_is_beside_its_field_in_the_forms_words(tmp_path, monkeypatch, table, typed, field, words):
    monkeypatch.chdir(tmp_path)
    for name, content in samples.tiny_files().items():
        (tmp_path / name).write_bytes(content)
    keys = given_keys(read_spec(tmp_path / "tiny.toml"))
    rows = target_form.rows_of(keys)
    rows[table][0] |= typed
    with pytest.raises(InputError) as raised:
        load(target_form.applied(rows, keys))
    wrong = target_errors.place(str(raised.value), rows)
    assert (wrong.table, wrong.row, wrong.field) == (table, 0, field)
    assert words in wrong.text
    assert " = " not in wrong.text and f"{table}." not in wrong.text


def test_an_error_about_a_key_that_the_form_lacks_is_not_put_on_another():
    rows = target_form.rows_of(RICH)
    assert target_errors.place("inputs.x.levels: too few.", rows) is None
    assert target_errors.place("search.strategy: unknown.", rows) is None
    assert target_errors.place("limits.peak: wrong.", rows).row == 1


def test_settings_follow_the_shapes_of_another_models_inputs_and_none_is_lost():
    old = {
        "inputs": {
            "image": {"shape": [2, 2], "range": [0, 1], "levels": 256},
            "patient": {"shape": [3], "value": 1},
            "gain": {"shape": [1], "value": 2},
            "only_for_limits": {"shape": [1], "value": 3, "to_model": False},
        },
        "signals": {"first": {"from": "patient[0]", "unit": "uA"}},
    }
    rows, inputs = target_form.rows_of(old), {"phi": {"shape": [3]}, "pixels": {"shape": [4, 4]}}
    assert not target_form.fitted_to(inputs, rows, old)
    assert [row["name"] for row in rows["inputs"]] == ["pixels", "phi", "gain", "only_for_limits"]
    assert not target_form.fitted_to(inputs, rows, old)
    del rows["inputs"][2]
    assert target_form.fitted_to(inputs, rows, old)
    new = target_form.applied(rows, old)
    assert new["inputs"]["pixels"] == {"shape": [4, 4], "range": [0, 1], "levels": 256}
    assert (new["inputs"]["phi"], new["signals"]["first"]["from"]) == (old["inputs"]["patient"], "phi[0]")
