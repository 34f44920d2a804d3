"""Each kind of file is read whole, or says that it was not."""

import struct

import edfio
import h5py
import numpy as np
import pytest
import soundfile
from PIL import Image
from scipy.io import savemat
from scipy.signal import resample_poly

import neurofuzz as nf
from neurofuzz.checks.dry_run import dry_run
from neurofuzz.files.recordings.video import Video
from neurofuzz.scan import scan
from neurofuzz.space import recordings
from neurofuzz.space.camera import Camera
from neurofuzz.space.seeds import first_clips_only
from tests.scan.recordings import (
    brightness,
    frames,
    levels,
    rows_of,
    saved,
    still_target,
    violating_frames,
    write_video,
)
from tests.support import target_for, write_target

SOUND = {"shape": [400], "layout": "T", "range": [-1, 1], "rate": "8 kHz"}
NEURAL = {"shape": [2, 50], "layout": "CT", "range": [-500, 500], "rate": "250 Hz"}


def loudest(x):
    return abs(x).reshape(len(x), -1).max(1, keepdims=True)


def write_hdf5(path, array):
    with h5py.File(path, "w") as file:
        file.create_dataset("session/frames", data=array, compression="gzip").attrs["fps"] = 5


def write_new_matlab(path, array):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["frames"], file["fs"] = array.transpose(1, 2, 0).T, [[5.0]]
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


WRITERS = {
    "a.npz": lambda path, array: np.savez_compressed(path, frames=array, fps=5, labels=np.arange(len(array))),
    "bytes.npz": lambda path, array: np.savez(path, frames=(255 * array).astype(np.uint8), fps=5),
    "fortran.npz": lambda path, array: np.savez(path, frames=np.asfortranarray(array), fps=5),
    "larger.npz": lambda path, array: np.savez(path, frames=array.repeat(3, 1)[:, None].repeat(3, 1), fps=5),
    "a.h5": write_hdf5,
    "time_last.mat": lambda path, array: savemat(path, {"frames": array.transpose(1, 2, 0), "Fs": 5, "who": "P1"}),
    "new.mat": write_new_matlab,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_of_array_gives_the_same_frames(tmp_path, name, monkeypatch):
    monkeypatch.setattr(recordings, "_BLOCK_ELEMENTS", 1000)
    WRITERS[name](tmp_path / name, frames(levels(90, [88])))
    run = scan(still_target(), tmp_path / name)
    assert (run.tests, violating_frames(run), run.bursts[0].start, run.doubts) == (90, [88], 17.6, [])


def test_of_two_arrays_that_fit_one_must_be_named(tmp_path):
    np.savez(tmp_path / "a.npz", x=frames(levels(9)), right=frames(levels(9, [4])))
    with pytest.raises(nf.InputError, match="npz:x"):
        scan(still_target(), tmp_path / "a.npz")
    assert violating_frames(scan(still_target(), f"{tmp_path}/a.npz:right")) == [4]


def test_a_mask_of_bytes_is_not_darkened(tmp_path):
    assert violating_frames(scan(still_target(), saved(tmp_path / "a.npy", frames([0, 1]).astype(np.uint8)))) == [1]


def cut(path, share=0.7):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "MJPG"), ("a.mkv", "FFV1"), ("a.mp4", "mp4v")])
def test_a_video_passes_only_while_it_is_whole(tmp_path, name, codec):
    write_video(tmp_path / name, levels(300), codec=codec)
    saved(tmp_path / "other.npy", frames(levels(2)))
    assert (whole := scan(still_target(), tmp_path)).passed and whole.tests == 302
    cut(tmp_path / name)
    assert (short := scan(still_target(), tmp_path)).exit_code == 3 and name in short.doubts[0]


def test_what_there_is_of_a_short_array_is_scanned(tmp_path):
    cut(saved(tmp_path / "a.npy", frames(levels(100, [50]))))
    run = scan(still_target(), tmp_path / "a.npy")
    assert (run.exit_code, violating_frames(run)) == (1, [50]) and "cut short" in run.doubts[0]


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3"])
def test_a_sound_passes_only_while_it_is_whole(tmp_path, name):
    target = target_for(lambda x: 200 * loudest(x), inputs={"x": SOUND})
    soundfile.write(tmp_path / name, np.random.default_rng(0).uniform(-0.1, 0.1, 160_000), 16_000)
    saved(tmp_path / "other.npy", np.zeros(400))
    assert (whole := scan(target, tmp_path)).passed and whole.tests == 201
    cut(tmp_path / name)
    assert (short := scan(target, tmp_path)).exit_code == 3 and name in short.doubts[0]


def test_resampling_in_blocks_leaves_no_seams(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "_BLOCK_ELEMENTS", 777)
    sound = np.random.default_rng(0).uniform(-0.3, 0.3, 9001).astype(np.float32)
    into = target_for(loudest, inputs={"x": SOUND}).space.inputs["x"]
    for rate, up, down in ((44100, 80, 441), (5000, 8, 5)):
        opened = recordings.recordings_in([saved(tmp_path / "a.npy", sound)], into, recordings.ReadingHints(rate=rate))
        heard = np.concatenate([block.values for block in next(opened).blocks])
        np.testing.assert_allclose(heard[:, 0], resample_poly(sound, up, down, padtype="edge"), atol=1e-5)


def test_the_named_channels_of_an_edf_file_are_scanned_in_its_units(tmp_path):
    values = np.random.default_rng(0).normal(0, 5, (3, 30 * 250))
    values[2, 29 * 250 + 10], values[1, 100] = 300, 400
    signals = [edfio.EdfSignal(row, 250, label=f"C{n}", physical_dimension="uV") for n, row in enumerate(values)]
    edfio.Edf(signals).write(path := tmp_path / "night.edf")
    target = target_for(lambda x: loudest(x[:, 0]), inputs={"x": NEURAL})
    with pytest.raises(nf.InputError, match="channels"):
        scan(target, path)
    run = scan(target, path, channels="C2,C0")
    assert (run.bursts[0].start, run.burst_count, run.summary.limits["peak"].worst) == (29, 1, pytest.approx(3, 1e-3))
    cut(path)
    assert scan(target, path, channels="C2,C0").exit_code == 3


def test_the_inputs_rate_picks_the_frames_and_says_so(tmp_path):
    run = scan(still_target(rate="10 Hz"), write_video(tmp_path / "a.avi", levels(90, [60, 71])))
    assert (run.tests, violating_frames(run), rows_of(run)[20]["seconds"]) == (30, [20], "2.0000")
    assert "only the 10" in run.notes[0]


@pytest.mark.parametrize("resize", ["stretch", "crop", "fit"])
@pytest.mark.parametrize(("grey", "channels"), [("luma", 1), ("green", 1), ("luma", 3)])
@pytest.mark.parametrize("size", [(7, 9), (5, 20), (16, 22), (97, 161)])
def test_the_camera_treats_video_as_it_treats_pictures(resize, grey, channels, size):
    camera, video = Camera(resize, grey), np.random.default_rng(0).integers(256, size=(3, *size, 3), dtype=np.uint8)
    slowly = [camera.capture(frame[..., ::-1] / np.float32(255), (7, 9, channels)) for frame in video]
    np.testing.assert_allclose(camera.capture_video(video, (7, 9, channels)), slowly, atol=1 / 255)


@pytest.mark.parametrize(
    ("keys", "ratio"), [({}, 0.299), ({"resize": "crop", "grey": "red"}, 2), ({"resize": "fit", "grey": "red"}, 0.5)]
)
def test_seeds_and_scans_share_the_camera(tmp_path, keys, ratio):
    wide = Image.new("RGB", (64, 32))
    wide.paste("red", (16, 0, 48, 32))
    wide.save(tmp_path / "a.png")
    target = still_target(seeds=str(tmp_path), **keys)
    assert 2 * target.space.seeds.x.mean() == pytest.approx(ratio, 1e-3)
    assert scan(target, tmp_path).summary.limits["peak"].worst == pytest.approx(ratio, 1e-3)


def test_as_seeds_a_long_video_gives_frames_from_all_of_it_and_says_so(tmp_path):
    target = still_target(seeds=str(write_video(tmp_path / "a.avi", np.linspace(0, 1, 1000))))
    seen = target.space.seeds.x.mean(1)
    assert len(seen) <= 256 and seen[0] < 0.01 and seen[-1] > 0.99 and np.diff(seen).max() < 0.02
    assert target.space.seed_names[-1] == "a.avi at 0:33.300" and "neurofuzz scan" in target.notes[0]


def test_a_run_from_when_a_recording_gave_one_seed_still_has_that_seed(tmp_path):
    write_video(tmp_path / "walk.avi", levels(40))
    inputs = 'shape = [4, 8, 8]\nlayout = "THW"\nrange = [0, 1]\nseeds = "walk.avi"'
    target = write_target(tmp_path, "def model(x):\n    return 200 * x.mean((1, 2, 3))[:, None]", inputs)
    token = first_clips_only.set(True)
    nf.fuzz(target, tmp_path / "run", tests=100, report=False)
    first_clips_only.reset(token)
    assert len(nf.load(target).space.seeds) == 10
    run = nf.Run(tmp_path / "run")
    assert run.manifest.change_in(run.target) is None and "only the beginning" in run.target.notes[0]


def test_check_points_to_scan_only_when_seeds_violate():
    assert "neurofuzz scan" in dry_run(still_target(seeds=frames([0.3, 0.8]))).warnings[-1]
    assert not dry_run(still_target(seeds=frames([0.3, 0.4]))).warnings


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "MJPG"), ("a.mkv", "FFV1")])
def test_a_hole_in_the_middle_of_a_video_gives_no_pass(tmp_path, name, codec):
    content = bytearray(write_video(tmp_path / name, levels(100), codec=codec).read_bytes())
    content[len(content) // 2 : len(content) * 6 // 10] = bytes(len(content) * 6 // 10 - len(content) // 2)
    (tmp_path / name).write_bytes(content)
    run = scan(still_target(lambda x: brightness(x) / 2), tmp_path / name)
    assert run.exit_code == 3 and name in run.doubts[0]


def test_a_whole_video_passes_though_its_header_suggests_more_frames(tmp_path):
    """As it does where the sound lasts longer than the picture."""
    content = write_video(tmp_path / "a.mkv", levels(30), codec="FFV1").read_bytes()
    at = content.index(b"\x44\x89\x88") + 3  # the duration
    info = content.rindex(b"\xbf\x84", 0, at)  # the checksum around it, which becomes padding
    longer = content[:info] + b"\xec" + content[info + 1 : at] + struct.pack(">d", 3000) + content[at + 8 :]
    (tmp_path / "a.mkv").write_bytes(longer)
    assert Video(tmp_path / "a.mkv").frames == 90 and scan(still_target(), tmp_path / "a.mkv").passed
