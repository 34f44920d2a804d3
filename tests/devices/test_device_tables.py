import numpy as np
import pytest

from neurofuzz import InputError
from tests.support import judge

CLEAN = "name,x (um),y (um),threshold (uA),disabled\nA1,0,0,80.5,no\nA2,575,0,1200,yes\nB1,0,575,60,no\n"
ORDER = ["A1", "A2", "B1"]


def device_from(tmp_path, text, **keys):
    path = tmp_path / "electrodes.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    device = {"electrodes": str(path), "order": ORDER} | keys
    device = {key: value for key, value in device.items() if value is not None}
    return judge("a <= threshold", {"a": np.ones((1, 3))}, device=device).limits.device


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("80.5", "80,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.upper(),
        CLEAN + "Total,575,575,1340.5,\nMean:,191.7,191.7,446.8,\n",
        CLEAN.lower(),
        CLEAN.replace("um", "µm").upper(),
        CLEAN.replace("x (um)", "X_UM").replace("threshold (uA)", '"Threshold\n(uA)"'),
        CLEAN.replace("(u", "(µ").encode("cp1252"),
        CLEAN.replace("(u", "(µ").replace(",", "\t").encode("utf-16"),
        "Name,Jane Doe\nElectrodes,3\n" + CLEAN,
        CLEAN.replace(" (", "（").replace(")", "）"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Fitting of 3 March,,,,\n,,,,\n" + CLEAN + ",,,,\n\n",
        CLEAN.replace("name,x (um),y (um),threshold (uA)", 'Electrode, X [µm], y_um,"Threshold (µA)"'),
        CLEAN.replace("no", "FALSE").replace("yes", "TRUE"),
        CLEAN.replace(",no", ",").replace("yes", "x"),
        "threshold,name,y (mm),x (mm),disabled,notes\n"
        "0.06 mA,b1,0.575,0,0,\n80.5 uA,A01,0,0,0,ok\n1.2 mA,A2,0,0.575,1,open\n",
    ],
)
def test_forms_of_one_sheet_give_one_device(tmp_path, text):
    device = device_from(tmp_path, text)
    np.testing.assert_allclose(device.columns["threshold"].detail, [80.5e-6, 1200e-6, 60e-6])
    np.testing.assert_allclose(device.positions, [[0, 0], [575, 0], [0, 575]])
    assert device.columns["disabled"].detail.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "text", ["imax (uA)\nA1,50\nA2,\nB1,60", "imax_uA\nA1,50\nA2,\nB1,60", "imax\nA1,50 uA\nA2,\nB1,0.06 mA"]
)
def test_every_fills_only_the_gaps_of_a_column(tmp_path, text):
    device = device_from(tmp_path, "name," + text, every={"imax": "250 uA", "threshold": "1 uA"})
    np.testing.assert_allclose(device.columns["imax"].detail, [50e-6, 250e-6, 60e-6])


def test_every_replaces_no_size_and_no_misspelt_column(tmp_path):
    text = "name,diameter (mm),threshold (uA)\nA1,2,1\nA2,2,1\nB1,2,1"
    assert device_from(tmp_path, text, every={"area": "1 cm^2"}).columns["area"].detail == pytest.approx(np.pi * 1e-6)
    with pytest.raises(InputError, match=r"column 'treshold \(uA\)', and 'every' gives 'threshold'"):
        device_from(tmp_path, text.replace("thresh", "tresh"), every={"threshold": "80 uA"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1200", '"1,200"'), "line 3.*ambiguous"),
        (CLEAN.replace(",", ";").replace("80.5", "80,5").replace("1200", "1.200"), "line 3.*ambiguous"),
        (CLEAN.replace("80.5", ""), "threshold: electrode A1 has none"),
        (CLEAN.replace("80.5", "n/a"), "line 2.*'n/a'"),
        (CLEAN.replace("80.5", "-3"), "above zero"),
        (CLEAN.replace(" (uA)", ""), "no unit"),
        (CLEAN.replace("(uA)", "(ms)"), "Write a current"),
        (CLEAN.replace("yes", "maybe"), "line 3.*'maybe'"),
        (CLEAN.replace("B1", "A1"), "listed twice"),
        (CLEAN.replace("B1", "B2"), "no electrode 'B1'"),
        (CLEAN.replace("name", "who"), "no column headed 'name'"),
        ("", "no rows"),
        (CLEAN + "Total,1,2,3,\n", "line 5: 'Total' looks like a summary"),
        ("A0,1,1,5,no\n" + CLEAN, "line 1: this is above the header"),
        (CLEAN.replace("80.5", "80,5"), "line 2: this has more cells"),
        (CLEAN.replace("80.5", "9" * 5000), "line 2.*too large"),
        ("name;impedance (ohm)\nA1;900\nA2;950\nB1;30.500", "line 4: column 2.*'30.500'.*ambiguous"),
        ("name\timpedance (ohm)\nA1\t900\nA2\t950\nB1\t30.500", "line 4: column 2.*'30.500'.*ambiguous"),
        ("name,radius (um),diameter (um)\nA1,25,50\nA2,100,50\nB1,25,50", "A2 has radius 100 um and diameter 50 um"),
        ("name,radius (um),area (mm2)\nA1,100,0.03\nA2,100,0.03\nB1,100,3", "B1 has radius 100 um and area 3 mm2"),
        ("index,name,threshold (uA)\n1,A1,1\n2,A2,1\n3,B1,1 uA uA", "line 4"),
    ],
)
def test_an_unclear_sheet_gets_a_message(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        device_from(tmp_path, text)


def test_the_order_of_a_sheets_rows_is_never_assumed(tmp_path):
    with pytest.raises(InputError, match=r"device\.order"):
        device_from(tmp_path, CLEAN, order=None)
    assert device_from(tmp_path, CLEAN, order="rows").names == ("A1", "A2", "B1")
    indexed = "index,name,threshold\n3,A1,1\n1,A2,2\n2,B1,3\n"
    assert device_from(tmp_path, indexed, order=None, units={"threshold": "uA"}).names == ("A2", "B1", "A1")


def test_rows_that_were_sorted_against_their_index_are_refused(tmp_path):
    with pytest.raises(InputError, match="not in the order of their 'index'"):
        device_from(tmp_path, "index,name,threshold (uA)\n3,A1,1\n1,A2,2\n2,B1,3\n", order="rows")


@pytest.mark.parametrize("groups", [("a", "A", "b"), ("01", "1.0", "2"), ("Group 1", "group1", "Group 2")])
def test_one_raster_group_may_be_spelt_in_two_ways(tmp_path, groups):
    rows = "".join(f"{name},1,{group}\n" for name, group in zip(ORDER, groups, strict=True))
    first, second, third = device_from(tmp_path, "name,threshold (uA),group\n" + rows).groups
    assert first == second != third


def test_a_blank_cell_takes_disabled_from_every(tmp_path):
    device = device_from(tmp_path, CLEAN.replace("60,no", "60,"), every={"disabled": True})
    assert device.columns["disabled"].detail.tolist() == [0, 1, 1]


@pytest.mark.parametrize("column", ["Contact diameter (um)", "diam_um", "raduis_um", "enabled"])
def test_an_implant_hides_no_column_of_the_sheet(tmp_path, column):
    with pytest.raises(InputError, match="and the implant gives"):
        device_from(tmp_path, f"name,{column}\nA1,1\nA2,1\nB1,1", implant="ArgusII", every={"threshold": "1 uA"})


def test_an_implant_takes_the_order_of_a_sheets_rows(tmp_path):
    names = [f"{letter}{digit}" for letter in "DCBA" for digit in "1234"]
    (tmp_path / "e.csv").write_text("\n".join(["name", *names]))
    device = {"implant": "ArgusI", "electrodes": str(tmp_path / "e.csv"), "order": "rows"}
    assert judge("a <= 1 uA", {"a": np.ones((1, 16))}, device=device).limits.device.names == tuple(names)


def test_a_device_of_another_size_is_refused():
    with pytest.raises(InputError, match="it has 2 electrodes"):
        judge("a <= 1 uA", {"a": np.ones((1, 3))}, device={"electrodes": [{"name": "A"}, {"name": "B"}]})
