"""Every row that a user lists is tested, under its own name, or the file is refused."""

import numpy as np
import pytest
import torch
from PIL import Image

import neurofuzz as nf
from neurofuzz.space.batch import NO_SEED, Origin
from neurofuzz.target.inputs import build_space
from neurofuzz.target.schema import InputSpec
from tests.support import export_onnx, target_for

HEAD, NAMES = "id,rho,lam,gain\n", ["rho", "lam", "gain"]
OTHERS = "P2,200,700,1.1\nP3,210,750,1.2\n"


def listed(folder, text, **keys):
    (folder / "p.csv").write_text(text)
    return build_space({"x": InputSpec(shape=[3], rows="p.csv", **keys)}, {}, folder).inputs["x"].seeds


@pytest.mark.parametrize(
    ("text", "gains"),
    [
        ("id,size,rho,lam,gain\nP1,small,200,700,1.1\nP2,big,210,750,1.2\nP3,average,220,800,1.9\n", [1.1, 1.2, 1.9]),
        (HEAD + "min,100,500,0.5\nmean,200,700,1\nmax,300,900,1.9\n", [0.5, 1, 1.9]),
        ("min,100,500,0.5\nmean,200,700,1\nmax,300,900,1.9\n", [0.5, 1, 1.9]),
        ("# gain,lam,rho\n1.9,700,200\n1.1,750,210\n", [1.9, 1.1]),
        ("# gain lam rho\n1.9 700 200\n1.1 750 210\n", [1.9, 1.1]),
        ("gain;lam;rho\n1,125;700;200\n1,1;750;210\n", [1.125, 1.1]),
    ],
)
def test_every_row_is_used(tmp_path, text, gains):
    assert listed(tmp_path, text, names=NAMES)[:, 2] == pytest.approx(gains)


@pytest.mark.parametrize("names", [NAMES, None])
@pytest.mark.parametrize("head", [HEAD, ""])
@pytest.mark.parametrize(
    "first", ["P1,NA,NA,1.9", "P1,,,1.9", "P1,,,", "P1,NA,NA,NA", "P1,lost,lost,high", "Ann,<5,>900,1.9x"]
)
def test_a_first_row_with_gaps_is_no_header(tmp_path, first, head, names):
    with pytest.raises(nf.InputError, match=f"line {1 + bool(head)}: column 2"):
        listed(tmp_path, f"{head}{first}\n{OTHERS}", names=names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,2\n0.5,0.25,1.0\n", "line 1: is this a header"),
        (HEAD + OTHERS + "Total,1,2,3\n", "line 4: 'Total' looks like a summary"),
        (HEAD + OTHERS + "SD,7.1,35.4,0.07\nP4,1,2,3\n", "line 4: 'SD' looks like a summary"),
        ('1,2,3,"\n4,5,6,"\n7,8,9,ok\n', "line 1: a quote here takes in the rows below"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, message):
    with pytest.raises(nf.InputError, match=message):
        listed(tmp_path, text)


def searched(folder, text, **keys):
    (folder / "p.csv").write_text(text)
    inputs = {"x": {"shape": [3], "rows": str(folder / "p.csv"), **keys}}
    return nf.fuzz(target_for(lambda x: 50 * x[:, 2:], inputs=inputs), tests=50).summary


@pytest.mark.parametrize("head", [HEAD, "id,p1,p10,p2\n"])
def test_columns_that_are_taken_by_position_give_no_pass(tmp_path, head):
    summary = searched(tmp_path, head + OTHERS)
    assert summary.exit_code == 3
    assert "names = [" in summary.doubts[0]
    assert searched(tmp_path, head + OTHERS + "P4,1,1,3\n").exit_code == 1


@pytest.mark.parametrize("foot", ["Total,410,1450,2.3", "SD,7.1,35.4,0.07"])
def test_a_true_summary_is_left_out_with_a_note(tmp_path, foot):
    summary = searched(tmp_path, HEAD + OTHERS + foot, names=NAMES)
    assert (summary.exit_code, summary.limits["peak"].worst) == (0, pytest.approx(0.6))
    assert f"p.csv, line 4: '{foot.partition(',')[0]}' was left out" in " ".join(summary.notes)


@pytest.mark.parametrize("header", ["id,p8,p9,p10", "id,250Hz,500Hz,1000Hz"])
def test_numbered_headings_need_no_names(tmp_path, header):
    assert listed(tmp_path, header + "\nA,1,2,3\nB,4,5,6\n").tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("name", ["more.mat", "more.xlsx", "more.txt"])
def test_no_file_of_a_folder_is_left_out(tmp_path, name):
    np.save(tmp_path / "a.npy", np.eye(3))
    (tmp_path / "README.txt").write_text("Three patients")
    inputs = {"x": InputSpec(shape=[3], rows=".")}
    assert len(build_space(inputs, {}, tmp_path).seeds) == 3
    (tmp_path / name).write_text("1 2 3")
    with pytest.raises(nf.InputError, match=f"{name} can't be read together"):
        build_space(inputs, {}, tmp_path)


def test_a_test_is_named_after_the_row_that_it_took(tmp_path):
    (tmp_path / "p.csv").write_text("gain\n1\n2\n3\n")
    np.save(tmp_path / "s.npy", np.eye(2))
    inputs = {"x": InputSpec(shape=[2], range=[0, 1], seeds="s.npy"), "p": InputSpec(shape=[1], rows="p.csv")}
    space = build_space(inputs, {}, tmp_path)
    assert space.source_of(np.float32([0.9, 0, 3]), 0) == "s.npy #0, p.csv line 4"
    assert space.source_of(np.float32([0.9, 0, 2]), NO_SEED) == "p.csv line 3"


def test_listed_photographs_are_no_camera_fault_and_every_page_is_one(tmp_path):
    pages = [Image.new("L", (4, 4), level) for level in (20, 60, 250)]
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    inputs = {"x": {"shape": [4, 4], "layout": "HW", "range": [0, 1], "rows": str(tmp_path / "a.tif")}}
    run = nf.fuzz(target_for(lambda x: 150 * x[:, 0], inputs=inputs), tests=200)
    assert {finding.origin for finding in run.findings} == {Origin.SEED}


def test_labels_of_files_whose_order_is_unclear(tmp_path):
    (tmp_path / "seeds").mkdir()
    for number in (1, 2, 10):
        np.save(tmp_path / "seeds" / f"{number}.npy", np.zeros(2))
    np.save(tmp_path / "y.npy", [0, 1, 2])
    with pytest.raises(nf.InputError, match=r"10\.npy is read before 2\.npy"):
        build_space({"x": InputSpec(shape=[2], range=[0, 1], seeds="seeds", labels="y.npy")}, {}, tmp_path)


@pytest.mark.parametrize(
    ("layout", "shape", "likely"),
    [
        ("CHW", [49, 49, 1], "HWC"),
        ("CHW", [4, 6, 3], "HWC"),
        ("HWC", [1, 128, 128], "CHW"),
        ("HWC", [4, 84, 84], "CHW"),
        ("TCHW", [8, 16, 16, 1], "THWC"),
        ("THWC", [8, 3, 16, 16], "TCHW"),
        ("CTHW", [8, 1, 16, 16], "TCHW"),
        ("TCHW", [3, 8, 16, 16], "CTHW"),
        ("THW", [32, 32, 3], "HWC"),
        ("TC", [1, 1600], "CT"),
        ("CHW", [8, 4, 4], None),
        ("HWC", [1, 64, 3], None),
        ("HWC", [32, 32, 31], None),
        ("TCHW", [4, 8, 16, 16], None),
        ("CT", [22, 100], None),
    ],
)
def test_a_layout_must_suit_the_shape(tmp_path, layout, shape, likely):
    inputs = {"x": InputSpec(shape=shape, layout=layout, range=[0, 1])}
    if likely:
        with pytest.raises(nf.InputError, match=f'inputs.x.layout: .*likely "{likely}"'):
            build_space(inputs, {}, tmp_path)
    else:
        assert build_space(inputs, {}, tmp_path).size == np.prod(shape)


@pytest.mark.parametrize("exported", [False, True])
def test_a_fixed_input_may_be_true_or_false(tmp_path, exported):
    class Boosted(torch.nn.Module):
        def forward(self, x, boost):
            return torch.where(boost.bool() if exported else boost, 150 * x, 80 * x)

    model = export_onnx(Boosted(), tmp_path / "m.onnx", (4,), (1,), names=("x", "boost")) if exported else Boosted()
    for value, worst in ((False, 0.8), (True, 1.5)):
        inputs = {"x": {"shape": [4], "range": [0, 1]}, "boost": {"shape": [1], "value": value}}
        assert nf.fuzz(target_for(model, inputs=inputs), tests=100).summary.limits["peak"].worst == pytest.approx(worst)
