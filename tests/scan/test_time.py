"""State and windows are carried across the whole recording."""

import numpy as np
import pytest
import soundfile
import torch

import neurofuzz as nf
from neurofuzz.scan import scan
from tests.scan.recordings import OVER_TIME, brightness, frames, levels, rows_of, saved, violating_frames
from tests.support import cli, target_for

VIDEO = {"shape": [8, 8, 8], "layout": "THW", "range": [0, 1], "rate": "10 Hz"}
STATE = {"x": VIDEO, "hidden": {"shape": [1], "value": 0}}


def by_clip(x):
    return 200 * x.mean((2, 3))[..., None]


def clip_target(model=by_clip, limits=None, inputs=None, **table):
    keys = {"inputs": inputs or {"x": VIDEO}, "signals": OVER_TIME, "model": table}
    return nf.load(keys | {"limits": limits or {"peak": "amplitude <= 100 uA"}}, model=model)


def column(run, name):
    return np.array([float(row[name] or "nan") for row in rows_of(run)])


@pytest.mark.parametrize("per_frame", [False, True])
@pytest.mark.parametrize("length", [8, 9, 61])
def test_every_window_is_scored_at_its_last_frame(tmp_path, per_frame, length):
    values = np.random.default_rng(length).random(length) * 0.6
    limits = {
        "peak": "amplitude <= 100 uA",
        "dose": "window_mean(amplitude, 500 ms) <= 80 uA",
        "jump": "change(amplitude) <= 90 uA",
    }
    target = clip_target(brightness if per_frame else by_clip, limits, per_frame=per_frame)
    run = scan(target, saved(tmp_path / "a.npy", frames(values)))
    np.testing.assert_allclose(column(run, "seconds"), np.arange(length) / 10)
    np.testing.assert_allclose(column(run, "peak"), 2 * values, 1e-5)
    dose = np.convolve(values, np.ones(5) / 5, "valid") * 2.5
    np.testing.assert_allclose(column(run, "dose"), [*[np.nan] * 4, *dose], 1e-5)
    np.testing.assert_allclose(column(run, "jump"), [np.nan, *abs(np.diff(values)) * 200 / 90], 1e-4, 1e-6)


def integrator(x, hidden):
    level = 0.99 * hidden + brightness(x) / 70
    return {"output": level, "next": level}


def expected_levels(values):
    level, expected = 0, []
    for value in values:
        expected.append(level := 0.99 * level + 200 * value / 70)
    return np.array(expected) / 100


class Integrator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.level = 0.0

    def clear(self):
        self.level = 0.0

    def forward(self, x):
        self.level = 0.99 * self.level + 200 * x.flatten(1).mean(1, keepdim=True) / 70
        return self.level


STATEFUL = {
    "passed out and in": lambda: clip_target(integrator, inputs=STATE, per_frame=True, state={"hidden": "next"}),
    "inside": lambda: clip_target(Integrator(), per_frame=True),
    "with a reset": lambda: clip_target(Integrator(), per_frame=True, reset="clear"),
    "of a still input": lambda: target_for(
        Integrator(), inputs={"x": {"shape": [8, 8], "layout": "HW", "range": [0, 1]}}
    ),
}


@pytest.mark.parametrize("kind", STATEFUL)
def test_state_builds_up_through_a_recording_and_is_cleared_between_two(tmp_path, kind):
    target, values = STATEFUL[kind](), levels(203, range(60, 203), 0.45)
    data = [saved(tmp_path / f"{name}.npy", frames(values)) for name in "ab"]
    run = scan(target, data, tmp_path / "run")
    np.testing.assert_allclose(column(run, "peak"), np.tile(expected_levels(values), 2), 1e-4)
    assert (run.exit_code, run.burst_count, run.warnings) == (1, 2, [])
    assert run.summary.limits["peak"].worst == pytest.approx(expected_levels(values).max(), 1e-4)
    assert scan(target, saved(tmp_path / "dim.npy", frames(levels(203)))).passed


def test_a_finding_that_needs_its_past_replays_in_its_recording(tmp_path):
    target, data = STATEFUL["passed out and in"](), saved(tmp_path / "a.npy", frames(levels(300, range(300), 0.45)))
    run = scan(target, data)
    assert run.replay().exit_code == 1

    def gentler(x, hidden):
        return integrator(x * 0.7, hidden)

    assert run.replay(clip_target(gentler, inputs=STATE, per_frame=True, state={"hidden": "next"})).exit_code == 0
    data.unlink()
    assert run.replay().exit_code == 3


def test_a_recurrent_model_that_takes_whole_clips_gives_no_pass(tmp_path):
    data = saved(tmp_path / "a.npy", frames(levels(90)))
    run = scan(clip_target(lambda x: np.cumsum(by_clip(x), 1) / 8), data)
    assert run.exit_code == 3 and "per_frame" in run.doubts[0]
    assert scan(clip_target(), data).passed


def test_a_clip_with_one_result_is_tried_at_every_start(tmp_path):
    target = target_for(lambda x: 200 * abs(x[:, -1] - x[:, 0]).mean((1, 2))[:, None], inputs={"x": VIDEO})
    assert violating_frames(scan(target, saved(tmp_path / "a.npy", frames(levels(40, [13], 0.9))))) == [13, 20]


def test_a_recording_shorter_than_a_clip_has_only_its_own_rows(tmp_path):
    run = scan(clip_target(), saved(tmp_path / "a.npy", frames(levels(3, [2]))))
    assert (run.tests, violating_frames(run)) == (3, [2])


def test_nan_in_a_clip_is_placed_in_its_frame(tmp_path):
    target = clip_target(lambda x: np.where(abs(by_clip(x) - 90) < 1, np.nan, by_clip(x)))
    assert violating_frames(scan(target, saved(tmp_path / "a.npy", frames(levels(40, [18], 0.45))))) == [18]


def test_an_array_of_clips_is_not_joined_end_to_end(tmp_path):
    clips = np.stack([frames([0.05] * 8), frames([0.45] * 8)])
    run = scan(clip_target(limits={"jump": "change(amplitude) <= 50 uA"}), saved(tmp_path / "a.npy", clips))
    assert (run.passed, run.tests, run.recording_count) == (True, 16, 2)


@pytest.mark.parametrize("is_over_time", [False, True])
def test_a_click_near_the_end_of_a_sound_is_found_at_its_time(tmp_path, is_over_time):
    sound = 0.1 * np.sin(np.arange(20 * 44100) / 20)
    sound[round(19.42 * 44100) :][:80] = 0.9
    soundfile.write(tmp_path / "street.flac", sound, 44100)
    steps = 10 if is_over_time else 1
    target = target_for(
        lambda x: 200 * abs(x).reshape(len(x), steps, -1).max(2, keepdims=True),
        inputs={"x": {"shape": [1600], "layout": "T", "range": [-1, 1], "rate": "16 kHz"}},
        signals={"amplitude": OVER_TIME["amplitude"] | {"rate": "100 Hz"}} if is_over_time else None,
    )
    run = scan(target, tmp_path / "street.flac", tmp_path / "run")
    (burst,) = run.bursts
    assert (run.tests, run.recorded_seconds) == (200 * steps, pytest.approx(20))
    assert burst.start == pytest.approx(19.42, abs=0.11 / steps) and burst.frames <= 2
    assert cli("report", run.path) == 0
