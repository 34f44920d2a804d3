"""The search for the worst view of a photograph, and for findings that survive disturbances."""

import numpy as np
import pytest
import torch
from PIL import Image

import neurofuzz as nf
from neurofuzz.space.batch import Origin
from neurofuzz.space.scenes import HIGHEST, LOWEST, Scene, View
from tests.scan.recordings import write_video
from tests.scan.test_scan import interrupting
from tests.support import assert_same_run, target_for, write_target

PICTURE = {"shape": [12, 12], "layout": "HW", "range": [0, 1]}
# It answers to a picture whose left third is dark and whose right is bright, both evenly.
EDGE = (
    "def model(x):\n    return 125 * (x[:, :, 8:].min((1, 2)) - x[:, :, :4].max((1, 2)))[:, None].clip(0.01 * x.mean())"
)


def into(**keys):
    return target_for(lambda x: x.reshape(len(x), -1)[:, :1], inputs={"x": PICTURE | keys}).space.inputs["x"]


@pytest.fixture
def street(tmp_path):
    """A target whose second photograph has a small doorway with such an edge."""
    (tmp_path / "photos").mkdir()
    picture = np.full((120, 160), 110, np.uint8)
    Image.fromarray(picture).save(tmp_path / "photos" / "field.png")
    picture[70:110, 100:120], picture[70:110, 120:140] = 5, 240
    Image.fromarray(picture).save(tmp_path / "photos" / "street.png")
    return write_target(tmp_path, EDGE, 'shape = [12, 12]\nlayout = "HW"\nrange = [0, 1]\nseeds = "photos"')


def test_a_scene_finding_names_its_photograph_and_view_and_can_be_made_again(street, tmp_path):
    nf.fuzz(street, tmp_path / "run", tests=4000, methods=["scenes"], faults=False)
    run = nf.Run(tmp_path / "run")
    assert run.summary.worst_by_origin["scene"] > 1.1 > 0.1 > run.summary.worst_by_origin["seed"]
    assert run.findings[0].seed_name.startswith("street.png, view across=")
    for finding in run.findings[:20]:
        np.testing.assert_array_equal(run.remake(finding)["x"], finding.inputs["x"])
    assert not np.array_equal(run.remake(finding, View())["x"], finding.inputs["x"])
    assert run.shown(finding.test, None, 5).facts["view"] == View.parse(finding.seed_name)._asdict()
    assert "a real scene (from street.png)" in (run.path / "report.html").read_text()


def test_the_default_search_looks_at_scenes_and_resumes_to_the_same_views(street, tmp_path):
    whole = nf.fuzz(street, tmp_path / "whole", tests=5000, report=False)
    assert whole.summary.worst_by_origin["scene"] is not None
    nf.fuzz(street, tmp_path / "parted", tests=5000, report=False, listener=interrupting(2500))
    parted = nf.resume(tmp_path / "parted")
    assert_same_run(whole.path, parted.path)
    assert [each.seed_name for each in whole.records] == [each.seed_name for each in parted.records]


@pytest.mark.parametrize(("size", "keys"), [(12, {}), (60, {"within": 0.1}), (60, {"natural": True})])
def test_there_are_no_scenes_in_small_seeds_nor_where_inputs_stay_near_their_seeds(size, keys):
    inputs = {"x": PICTURE | keys | {"seeds": np.random.default_rng(0).random((2, size, size))}}
    run = nf.fuzz(target_for(lambda x: 90 * x.mean((1, 2))[:, None], inputs=inputs), tests=1500)
    assert run.summary.worst_by_origin["scene"] is None


def test_a_video_seed_gives_scenes_from_all_of_it(tmp_path):
    video = write_video(tmp_path / "walk.avi", np.linspace(0, 1, 20))
    each = into(shape=[4, 12, 12], layout="THW", seeds=str(video))
    seen = [Scene.of_seed(each, seed).render(View()).mean() for seed in range(5)]
    np.testing.assert_allclose(seen, np.arange(0, 20, 4) / 19, atol=0.02)


def test_a_view_shows_the_part_that_it_names():
    photograph = np.random.default_rng(0).random((48, 96, 1), np.float32).round()
    scene = Scene(photograph, into())
    widest = photograph[:, 48:, 0].reshape(12, 4, 12, 4).mean((1, 3))
    assert np.corrcoef(scene.render(View(across=1)).ravel(), widest.ravel())[0, 1] > 0.9
    assert np.corrcoef(scene.render(View(0, 1, near=1)).ravel(), photograph[-12:, :12].ravel())[0, 1] > 0.9
    assert scene.render(View(exposure=-2.2)).mean() == pytest.approx(scene.render(View()).mean() / 2)


def test_no_view_leaves_the_photograph():
    """Outside it, its border would be repeated, and here only the border is white."""
    photograph = np.pad(np.zeros((78, 94, 1), np.float32), ((1, 1), (1, 1), (0, 0)), constant_values=1)
    scene, rng = Scene(photograph, into()), np.random.default_rng(0)
    for across, down, tilt in zip(
        *rng.integers(2, size=(2, 50)), rng.uniform(LOWEST.tilt, HIGHEST.tilt, 50), strict=True
    ):
        assert scene.render(View(across, down, 0, tilt)).max() < 0.6


def test_for_video_the_head_moves():
    ramp = np.tile(np.linspace(0, 1, 90, dtype=np.float32), (30, 1))[..., None]
    view = View(across=0.1, pan_across=0.8)
    frames = Scene(ramp, into(shape=[5, 12, 12], layout="THW")).render(view)
    assert (np.diff(frames.mean((1, 2, 3))) > 0.1).all() and View.parse(f"a.png, {view}") == view


class TwoWaysToBreak(torch.nn.Module):
    """A fine pattern gives the most current, and a broad one gives enough."""

    def __init__(self):
        super().__init__()
        self.register_buffer("fine", torch.randn(16, 16, generator=torch.Generator().manual_seed(0)).sign())
        self.register_buffer("broad", torch.where(torch.arange(16) < 8, 1.0, -1.0).expand(16, 16))

    def forward(self, x):
        return (
            100
            * torch.nn.functional.softplus(((x - 0.5) * (5 * self.fine + 3.6 * self.broad)).mean((1, 2)) - 1)[:, None]
            * 1.1
        )


def test_the_search_finds_a_robust_finding_where_the_worst_is_fragile(tmp_path):
    target = target_for(TwoWaysToBreak(), inputs={"x": PICTURE | {"shape": [16, 16]}})
    run = nf.fuzz(target, tmp_path, tests=60_000, faults=False)
    (robust,) = (each for each in run.findings if each.origin is Origin.ROBUST)
    assert run.survival(robust) > 0.6 > 0.4 > run.survival(run.findings[0])
    assert "Most robust" in (tmp_path / "report.html").read_text()
