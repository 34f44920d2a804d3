"""The export to ONNX and the rewritten target file, which every remedy goes through."""

import numpy as np
import pytest
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz.errors import InputError
from neurofuzz.remedy_files.writing import onnx_of, write_remedy
from tests.support import export_onnx, target_for

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 6))

    def forward(self, x):
        return (300 * self.layers(x)).view(x.shape[0], 2, 3).flatten(1)


def saved(form, folder):
    if form == "module":
        return Encoder()
    if form == "script":
        torch.jit.script(Encoder().eval()).save(folder / "m.pt")
        return folder / "m.pt"
    shapes = ({0: torch.export.Dim.DYNAMIC},) if form == "program" else None
    torch.export.save(
        torch.export.export(Encoder().eval(), (torch.rand(3, 4),), dynamic_shapes=shapes), folder / "m.pt2"
    )
    return folder / "m.pt2"


@pytest.mark.parametrize("form", ["module", "script", "program", "fixed program"])
def test_an_export_gives_the_models_outputs(form, tmp_path):
    target = target_for(model := saved(form, tmp_path))
    exported = nf.load(write_remedy(target, onnx_of(target), tmp_path / "out", "exported"))
    x = target.space.uniform(5, np.random.default_rng(1)).x
    np.testing.assert_allclose(exported.evaluate(x).outputs["output"], target.evaluate(x).outputs["output"], atol=1e-3)
    assert exported.runner.model.fixed_batch == (3 if form == "fixed program" else None)
    assert form != "module" or all(each.training for each in model.modules())


def test_a_model_that_branches_on_its_input_is_refused():
    class Branching(nn.Module):
        def forward(self, x):
            return torch.stack([row * 50 if row.sum() > 1 else row for row in x])

    with pytest.raises(InputError, match="Export it yourself"):
        onnx_of(target_for(Branching()))


@pytest.mark.parametrize("seeds", ["data/all.npz:x", "data/*.npy"])
def test_paths_lead_to_the_same_files_from_a_linked_folder(seeds, tmp_path):
    home = tmp_path / "my [first] model"
    (home / "data").mkdir(parents=True)
    rows = np.random.default_rng(0).random((3, 4), np.float32)
    np.savez(home / "data" / "all.npz", x=rows, y=[0, 1, 2])
    np.save(home / "data" / "rows.npy", rows)
    (home / "array.csv").write_text("name,threshold (uA)\n" + "".join(f"E{i},{20 + i}\n" for i in range(6)))
    export_onnx(Encoder(), home / "m.onnx", (4,))
    (home / "t.toml").write_text(f"""format = 1
        model.path = "m.onnx"
        inputs.x = {{ shape = [4], range = [0, 1], seeds = "{seeds}", labels = "data/all.npz:y" }}
        device = {{ electrodes = "array.csv", order = "rows" }}
        signals.amplitude = {{ from = "output", unit = "uA" }}
        limits.multiple = "amplitude <= 3 * threshold"
    """)
    (tmp_path / "deep" / "down").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep" / "down")
    target = nf.load(home / "t.toml")
    file = write_remedy(target, onnx_of(target), tmp_path / "link" / "out", "limited")
    moved = nf.load(file)
    np.testing.assert_array_equal(moved.space.seeds.x, rows)
    assert moved.spec.device == target.spec.device
    assert moved.name == "t-limited"
    assert str(tmp_path) not in file.read_text()
