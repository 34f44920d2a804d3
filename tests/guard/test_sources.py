"""How the ordinary inputs are told apart into independent sources."""

import cv2
import numpy as np
import pytest
from torch import nn

import neurofuzz as nf
from neurofuzz.guard import data_split, sources
from tests.guard import models
from tests.guard.models import noise, spots
from tests.support import cli

LIMITS = {"signals": models.AMPLITUDE, "limits": {"peak": "amplitude <= 1 uA"}}


def described(x=models.PICTURE, **others):
    return nf.load(LIMITS | {"inputs": {"x": x} | others}, model=lambda x, **_: x.reshape(len(x), -1)[:, :2])


def sizes(data, rule="auto", target=None):
    """How many inputs each source has."""
    pool = sources.gather(target or described(), data if isinstance(data, list) else [data], rule)
    return sorted(np.bincount(pool.source).tolist())


def saved(tmp_path, array):
    np.save(tmp_path / "rows.npy", array)
    return tmp_path / "rows.npy"


def write_pictures(folder, names):
    for name, picture in zip(names, noise(len(names)), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / name), np.uint8(255 * picture[0]))
    return folder


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a.png", "a.png b.png", "IMG_1.png", "IMG_2.png"], [1, 1, 1, 1]),
        (["all/a.png", "all/b.png"], [1, 1]),
        (["all/p1/day1/a.png", "all/p1/day2/a.png", "all/p2/a.png", "all/b.png"], [1, 1, 2]),
        (["cat_crop1.png", "cat_crop2.png", "dog_crop1.png", "frame_001.png", "frame_002.png"], [1, 2, 2]),
        (["sub-01_a.png", "b_sub-01.png", "sub-02_a.png", "club1.png"], [1, 1, 2]),
    ],
)
def test_folders_and_names(tmp_path, names, expected):
    assert sizes(write_pictures(tmp_path, names)) == expected
    assert sizes(tmp_path, "files") == [1] * len(names)


def test_the_seeds_have_sources_too_unless_their_folders_are_classes(tmp_path):
    seeds = {"seeds": str(write_pictures(tmp_path, ["0/a.png", "0/b.png", "1/a.png"]))}
    assert sizes([], target=described(models.PICTURE | seeds)) == [1, 2]
    assert sizes([], target=described(models.PICTURE | seeds | {"labels": "folders"})) == [1, 1, 1]


def test_a_video_is_one_source(tmp_path):
    for seed in range(2):
        video = cv2.VideoWriter(str(tmp_path / f"{seed}.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (16, 16))
        for frame in np.random.default_rng(seed).integers(256, size=(5, 16, 16, 3), dtype=np.uint8):
            video.write(frame)
        video.release()
    assert sizes(tmp_path) == [5, 5]
    assert sizes(tmp_path / "0.avi") == [5]
    assert sizes(tmp_path, "inputs") == [1] * 10


def test_many_arrays_are_recordings_and_a_few_paths_are_parts_of_one_set(tmp_path):
    for seed in range(4):
        np.save(tmp_path / f"{seed}.npy", noise(3, seed))
    paths = sorted(tmp_path.iterdir())
    assert sizes(tmp_path) == sizes(paths) == [3] * 4
    assert sizes(paths[:2]) == [1] * 6


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"source": ["a", "b", "a", "a"]}, [1, 3]),
        ({"Patient ID": [7, 7, 8, 9], "session": [1, 2, 2, 3]}, [1, 3]),
        ({"subject": "P01"}, [4]),
        ({"source": [0, 1, 2, 3], "subject": [1, 1, 2, 3]}, [1, 1, 2]),
        ({"y": [0, 0, 1, 1]}, [1] * 4),
    ],
)
def test_an_array_names_the_sources(tmp_path, arrays, expected):
    np.savez(tmp_path / "data.npz", x=noise(4), **arrays)
    assert sizes(tmp_path / "data.npz") == expected


def test_labels_that_do_not_match_the_inputs_are_refused(tmp_path):
    np.savez(tmp_path / "data.npz", x=noise(4), source=[1, 2])
    with pytest.raises(nf.InputError, match="4 inputs and 2 of 'source'"):
        sizes(tmp_path / "data.npz")


@pytest.mark.parametrize(("patients", "expected"), [([0, 0, 1, 1], [2, 2]), ([1, 1, 1, 1], [1] * 4)])
def test_a_models_patient_input_names_the_sources_unless_there_is_one_patient(tmp_path, patients, expected):
    np.savez(tmp_path / "data.npz", x=noise(4), patient=np.array(patients)[:, None] * [1.0, 0.5])
    assert sizes(tmp_path / "data.npz", target=described(patient={"shape": [2], "range": [0, 1]})) == expected


@pytest.mark.parametrize("cells", [("P1", "P1", "P2"), ("P1", "", "P2"), ("1", "1", "2")])
def test_a_column_names_the_sources(tmp_path, cells):
    (tmp_path / "data.csv").write_text("Patient,a,b\n" + "".join(f"{c},0.{i},0.5\n" for i, c in enumerate(cells)))
    assert sizes(tmp_path / "data.csv", target=described({"shape": [2], "range": [0, 1]})) == [1, 2]


def test_frames_and_near_copies_are_found_with_no_label(tmp_path):
    rng, scenes = np.random.default_rng(0), noise(12)
    fading = [(1 - t) * a + t * b for a, b in zip(scenes[:6], scenes[6:], strict=True) for t in np.linspace(0, 1, 10)]
    assert len(sizes(saved(tmp_path, fading))) <= 6
    copies = rng.permutation(scenes.repeat(5, 0) * 0.9 + 0.1 * noise(60, 1))
    assert sizes(saved(tmp_path, copies)) == [5] * 12
    assert sizes(saved(tmp_path, scenes[0] * 0.9 + 0.1 * noise(60, 1))) == [60]


def test_crops_are_found_with_no_label(tmp_path):
    rng, crops = np.random.default_rng(0), []
    photographs = [cv2.GaussianBlur(rng.random((120, 120), np.float32), (0, 0), 2) for _ in range(30)]
    for index in range(24):
        side = rng.integers(70, 110)
        top, left = rng.integers(120 - side, size=2)
        crops.append(cv2.resize(photographs[index % 3][top : top + side, left : left + side], (64, 64)))
    target = described({"shape": [64, 64], "layout": "HW", "range": [0, 1]})
    assert sizes(saved(tmp_path, crops), target=target) == [8] * 3
    assert sizes(saved(tmp_path, [each[:64, :64] for each in photographs]), target=target) == [1] * 30


def test_independent_inputs_stay_apart(tmp_path):
    assert len(sizes(saved(tmp_path, spots(300)))) == 300
    table = np.random.default_rng(0).random((200, 5))
    table[:, 0] = np.arange(200) > 100
    assert len(sizes(saved(tmp_path, table), target=described({"shape": [5], "range": [0, 1]}))) == 200


def test_no_source_is_on_both_sides_of_the_split(tmp_path):
    np.savez(tmp_path / "data.npz", x=noise(300), source=np.arange(300) % 30)
    pool = sources.gather(described(), [tmp_path / "data.npz"])
    parts = data_split.split(pool, described().space, 0.05, False, 0.5, np.random.default_rng(0))
    sides = parts.learnt.input[parts.is_tuning], parts.learnt.input[~parts.is_tuning], parts.held_out.input
    assert [len({*side % 30}) for side in sides] == [5, 6, 19]
    assert len({*np.concatenate(sides)}) == 300


def test_too_few_sources_write_no_guard_and_the_message_says_what_to_do(tmp_path, capsys):
    np.savez(tmp_path / "data.npz", x=spots(200), patient=np.arange(200) % 5)
    models.target(tmp_path, nn.Sequential(nn.Flatten(), nn.Linear(144, 2)))
    (tmp_path / "t.toml").write_text("""format = 1
        model.path = "encoder.onnx"
        inputs.x = { shape = [1, 12, 12], layout = "CHW", range = [0, 1], seeds = "data.npz" }
        signals.amplitude = { from = "output", unit = "uA" }
        limits.peak = "amplitude <= 1 uA"
    """)
    assert cli("guard", tmp_path / "t.toml", "--out", tmp_path / "out", "--false-alarms", "5%") == 2
    message = " ".join(capsys.readouterr().err.split())
    assert "at least 29 independent sources" in message and "there are 5. Add 24 more" in message
    assert "the same 'patient'" in message and "--sources" in message
    assert not (tmp_path / "out").exists()
    assert models.build(tmp_path / "t.toml", tmp_path / "out", sources="inputs").record.ordinary.independent == 200


def test_recordings_that_were_saved_as_many_files_are_still_few_sources(tmp_path):
    for recording, scene in enumerate(noise(5)):
        for part in range(12):
            np.save(tmp_path / f"r{recording}_{part:02}.npy", 0.9 * scene + 0.1 * noise(3, 100 * recording + part + 1))
    assert sizes(tmp_path) == [36] * 5


def test_a_frame_that_recurs_is_not_flagged_whichever_side_it_falls_on(tmp_path):
    np.save(tmp_path / "data.npy", np.concatenate([spots(140, 1), np.ones((60, 1, 12, 12), np.float32)]))
    target = models.target(tmp_path, seeds=20)
    for seed in range(4):
        built = models.build(target, tmp_path / str(seed), data=tmp_path / "data.npy", false_alarms=0.05, seed=seed)
        assert not built(x=np.ones((3, 1, 12, 12), np.float32)).flag.any()
        assert built(x=noise(50)).flag.any()


def test_the_rate_holds_for_pictures_that_variations_would_blur(tmp_path):
    def dots(count, seed):
        return (noise(count, seed) < 0.15).astype(np.float32)

    built = models.build(models.target(tmp_path, seeds=dots(140, 0)), tmp_path / "out", false_alarms=0.05)
    assert built.record.ordinary.variations
    assert built(x=dots(1000, 1)).flag.mean() < 0.12
