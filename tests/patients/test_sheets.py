"""Reading a cohort from the sheets that clinics keep."""

import numpy as np
import openpyxl
import pytest

import neurofuzz as nf
from tests.patients.cohorts import LONG, PATIENTS, WIDE, keys_for, write_csv, write_workbook

TITLE = [["Fitting clinic, spring"], [], ["Exported by", "J. Doe"], []]
THRESHOLDS = [thresholds for _, thresholds in PATIENTS.values()]
DEVICE = {"electrodes": [{"name": name, "threshold": "500 uA"} for name in ("E3", "E1", "E2", "E4")]}


def values(target, name="patient_threshold"):
    return target.space.inputs[name].seeds


def changed(rows, row, column, value):
    rows = [list(each) for each in rows]
    rows[row][column] = value
    return rows


FORMS = {
    "wide": (WIDE, "Thr *"),
    "listed": (WIDE, [f"thr E{number}" for number in range(1, 5)]),
    "titled, with blank rows": ([*TITLE, WIDE[0], WIDE[1], [], *WIDE[2:]], "Thr *"),
    "rows and columns moved": ([row[::-1] for row in (WIDE[0], *WIDE[:0:-1])], "Thr *"),
    "away from the corner": ([[], *([None, None, *row] for row in WIDE)], "Thr *"),
    "in mA": (
        [[h.replace("µA", "mA") for h in WIDE[0]], *([*r[:2], *(t / 1000 for t in r[2:])] for r in WIDE[1:])],
        "Thr *",
    ),
    "a row of units": (
        [
            [h.removesuffix(" (µA)") for h in WIDE[0]],
            [None, None, *["nA"] * 4],
            *([*r[:2], *(round(t * 1000) for t in r[2:])] for r in WIDE[1:]),
        ],
        "Thr *",
    ),
    "units in cells": ([WIDE[0], *([*r[:2], *(f"{t * 1000:.0f} nA" for t in r[2:])] for r in WIDE[1:])], "Thr *"),
    "long": (LONG, "threshold"),
    "long, sorted by threshold": ([LONG[0], *sorted(LONG[1:], key=lambda row: row[3])], "threshold"),
    "long, merged": ([LONG[0], *(row if row[2] == "E1" else [None, None, *row[2:]] for row in LONG[1:])], "threshold"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_every_form_gives_the_same_cohort(model, tmp_path, form, suffix):
    (rows, columns), path = FORMS[form], tmp_path / f"cohort{suffix}"
    write_csv(path, rows) if suffix == ".csv" else write_workbook(path, Notes=[["Read me"]], Cohort=rows)
    target = nf.load(keys_for(model, path, columns))
    assert target.space.cohort.ids == tuple(PATIENTS)
    np.testing.assert_array_equal(values(target), np.float32(THRESHOLDS))
    np.testing.assert_array_equal(values(target, "fit").ravel(), np.float32([0.53, 0.71, 1.37]))
    assert target.limits.device.names == ("E1", "E2", "E3", "E4")


def test_sheets_are_joined_by_id(model, tmp_path):
    fits, thresholds = [row[:2] for row in (WIDE[0], *WIDE[:0:-1])], [[row[0], *row[2:]] for row in LONG]
    path = write_workbook(
        tmp_path / "c.xlsx", Fits=fits, Thresholds=thresholds, Visits=[["Patient", "Day"], ["P02", 1], ["P02", 2]]
    )
    target = nf.load(keys_for(model, path, "threshold"))
    np.testing.assert_array_equal(values(target), np.float32(THRESHOLDS))
    assert values(target, "fit")[0, 0] == np.float32(0.53)
    write_workbook(path, Fits=fits[:-1], Thresholds=thresholds)
    with pytest.raises(nf.InputError, match=r"patient 'P02'.*'Fits' has no row"):
        nf.load(keys_for(model, path, "threshold"))


def test_two_sheets_for_the_same_patients_need_a_choice(model, tmp_path):
    path = write_workbook(tmp_path / "c.xlsx", Old=changed(WIDE, 1, 2, 999), New=WIDE)
    with pytest.raises(nf.InputError, match=r"repeats the id 'P02'.*patients\.sheet"):
        nf.load(keys_for(model, path))
    assert values(nf.load(keys_for(model, path, patients={"sheet": "new"})))[0, 0] == 41.5
    with pytest.raises(nf.InputError, match=r"no sheet 'Nwe'. Did you mean 'New'"):
        nf.load(keys_for(model, path, patients={"sheet": "Nwe"}))
    workbook = openpyxl.load_workbook(path)
    workbook.active, workbook["Old"].sheet_state = 1, "hidden"
    workbook.save(path)
    assert values(nf.load(keys_for(model, path)))[0, 0] == 41.5


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (changed(WIDE, 2, 3, None), "Thr *", r"patient 'P07'.*cell D3.* is empty"),
        (changed(LONG, 6, 3, None), "threshold", r"patient 'P07'.*cell D7.* is empty"),
        (changed(WIDE, 3, 0, "p7"), "Thr *", r"cell A4.* repeats the id 'p7' of cell A3"),
        (changed(WIDE, 2, 0, None), "Thr *", r"cell A3.* is empty. Name the patient"),
        (changed(WIDE, 2, 3, 0), "Thr *", r"cell D3.* must be above zero"),
        (changed(WIDE, 2, 3, "#N/A"), "Thr *", r"patient 'P07'.*holds '#N/A'"),
        (changed(WIDE, 2, 3, ">500"), "Thr *", r"patient 'P07'.*holds '>500'"),
        (changed(WIDE, 0, 3, "Thr E2 (ms)"), "Thr *", "a duration, but a current is wanted"),
        (changed(WIDE, 0, 3, "Thr E2 (CL)"), "Thr *", "unknown unit 'CL'"),
        (changed(WIDE, 0, 3, "Thr E9 (µA)"), "Thr *", "which output of the model drives which"),
        (changed(LONG, 2, 2, "E1"), "threshold", r"cell C3.* repeats electrode 'E1' of patient 'P02'"),
        (changed(LONG, 2, 1, 0.6), "threshold", r"patient 'P02' has two values.*cell B3"),
        (LONG[:-1], "threshold", "patient 'P10' has no row for electrode 'E4'"),
        (WIDE, "treshold", "has no column 'treshold'"),
    ],
)
def test_a_wrong_cell_is_named(model, tmp_path, rows, columns, message, suffix):
    path = write_csv(tmp_path / "c.csv", rows) if suffix == ".csv" else write_workbook(tmp_path / "c.xlsx", S=rows)
    with pytest.raises(nf.InputError, match=message):
        nf.load(keys_for(model, path, columns))


@pytest.mark.parametrize(("rows", "columns"), [(WIDE, "Thr *"), (LONG, "threshold")])
def test_electrodes_follow_the_device_and_replace_its_column(model, tmp_path, rows, columns):
    signals = {"most": "2 * threshold"}
    keys = keys_for(
        model, write_csv(tmp_path / "c.csv", rows), columns, device=DEVICE, limits={"a": "amplitude <= most"}
    )
    target = nf.load(keys | {"signals": signals | keys["signals"]})
    results = target.evaluate(target.space.for_patient(1).starts().x)
    np.testing.assert_allclose(results.signal("most")[0], 2 * np.array(THRESHOLDS[1])[[2, 0, 1, 3]], 1e-6)


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ([[*row, cell] for row, cell in zip(WIDE, ["Off", None, "e2; E04", "none"], strict=True)], "Thr *"),
        (
            [[*row, "Off" if row is LONG[0] else "yes" * (row[0] == "P07" and row[2] in ("E2", "E4"))] for row in LONG],
            "threshold",
        ),
    ],
)
def test_disabled_electrodes_differ_by_patient_and_add_to_the_devices(model, tmp_path, rows, columns):
    device = {"electrodes": [{"name": f"E{number}", "disabled": number == 1} for number in range(1, 5)]}
    signals = {"disabled": {"columns": "off", "unit": "1"}}
    target = nf.load(keys_for(model, write_csv(tmp_path / "c.csv", rows), columns, signals=signals, device=device))
    assert values(target, "patient_disabled").tolist() == [[1, 0, 0, 0], [1, 1, 0, 1], [1, 0, 0, 0]]
    # As a limiter writes it, with the model taking the input.
    keys = target.spec.as_written()
    keys["inputs"]["patient_disabled"]["to_model"] = True
    again = nf.load(keys, model=lambda x, fit, patient_disabled: x * fit)
    assert again.hashes()["seeds"] == target.hashes()["seeds"]


def test_a_sheet_of_patients_is_not_passed_over(model, tmp_path):
    others = [["Subject", *WIDE[0][1:]], ["P44", *WIDE[1][1:]]]
    with pytest.raises(nf.InputError, match="'North' has the patients' columns, but none headed 'Patient'"):
        nf.load(keys_for(model, write_workbook(tmp_path / "c.xlsx", South=WIDE, North=others)))
    target = nf.load(keys_for(model, write_workbook(tmp_path / "c.xlsx", South=WIDE, North=[WIDE[0], others[1]])))
    assert target.space.cohort.ids == (*PATIENTS, "P44")


def test_what_may_be_misread_is_refused_or_noted(model, tmp_path):
    rows = [[*row, *more] for row, more in zip(WIDE, [["Active", "Duty (%)"], *[["E1", 0.5]] * 3], strict=True)]
    path = write_workbook(tmp_path / "c.xlsx", S=changed(rows, 2, 4, 25357))
    with pytest.raises(nf.InputError, match="'Active' reads as the electrodes that are on"):
        nf.load(keys_for(model, path, signals={"disabled": {"columns": "Active", "unit": "1"}}))
    with pytest.raises(nf.InputError, match=r"cell H2.* may be 0\.5% or 50%"):
        nf.load(keys_for(model, path, signals={"duty": {"columns": "Duty", "unit": "1"}}))
    assert "cell E3 is over 20 times the median" in nf.load(keys_for(model, path)).notes[0]


def test_an_inputs_numbered_columns_are_no_electrodes(model, tmp_path):
    rows = [["Patient", "p1", *LONG[0][2:]], *LONG[1:]]
    keys = keys_for(model, write_csv(tmp_path / "c.csv", rows), "threshold")
    keys["inputs"]["fit"]["columns"] = "p*"
    assert values(nf.load(keys), "fit")[2, 0] == np.float32(1.37)


def test_an_input_keeps_to_its_declared_range(model, tmp_path):
    keys = keys_for(model, write_csv(tmp_path / "c.csv", WIDE))
    keys["inputs"]["fit"]["range"] = [0.53, 1]
    with pytest.raises(nf.InputError, match=r"patient 'P10'.*cell B4.*from 0\.5.* to 1"):
        nf.load(keys)


def test_keys_that_need_each_other(model, tmp_path):
    keys = keys_for(model, write_csv(tmp_path / "c.csv", WIDE))
    with pytest.raises(nf.InputError, match=r"inputs\.fit\.columns.*Name it under \[patients\]"):
        nf.load({key: table for key, table in keys.items() if key != "patients"})
    with pytest.raises(nf.InputError, match=r"no column 'Patinet'. Did you mean 'Patient'"):
        nf.load(keys | {"patients": keys["patients"] | {"id": "Patinet"}})
    keys["inputs"]["x"] |= {"seeds": np.full((2, 4), 0.5), "within": 0.1}
    with pytest.raises(nf.InputError, match="would compare one patient with another"):
        nf.load(keys | {"limits": {"steady": "amplitude <= 2 * seed(amplitude)"}})


def test_a_damaged_workbook_is_refused(model, tmp_path):
    path = write_workbook(tmp_path / "c.xlsx", S=WIDE)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(nf.InputError, match="can't be read as a workbook"):
        nf.load(keys_for(model, path))


def test_electrodes_come_from_a_workbook_too(model, tmp_path):
    electrodes = [*TITLE, ["Name", "Impedance (kΩ)"], *([f"E{number}", 1.125 * number] for number in range(1, 5))]
    path = write_workbook(tmp_path / "c.xlsx", Cohort=WIDE, Array=electrodes)
    target = nf.load(keys_for(model, path, device={"electrodes": str(path), "order": "rows"}))
    np.testing.assert_allclose(target.limits.device.columns["impedance"].detail, [1125, 2250, 3375, 4500])
