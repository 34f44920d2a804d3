"""The job as a whole: rows, bursts, findings, verdicts and resuming."""

import os
import signal
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import neurofuzz as nf
from neurofuzz.engine import events
from neurofuzz.scan import scan
from neurofuzz.scan.rates import per_hour
from tests.scan.recordings import (
    OVER_TIME,
    PICTURE,
    brightness,
    frames,
    levels,
    rows_of,
    saved,
    still_target,
    violating_frames,
    write_video,
)
from tests.support import assert_same_run, cli, summary_of, target_for, write_target

CODE = "def model(x):\n    return 200 * x.reshape(len(x), -1).mean(1, keepdims=True)\n"
INPUT = 'shape = [8, 8]\nlayout = "HW"\nrange = [0, 1]'


def test_the_few_violating_frames_at_the_end_of_a_video_are_found_and_replay(tmp_path, capsys):
    target, out = write_target(tmp_path, CODE, INPUT), tmp_path / "run"
    video = write_video(tmp_path / "walk.avi", levels(1800, [1790, 1791, 1799]))
    assert cli("scan", target, video, "--out", out) == 1
    assert "0:59.667 to 0:59.700" in capsys.readouterr().out
    run, summary = nf.Run(out), summary_of(out)
    rows = rows_of(run)
    assert [int(row["frame"]) for row in rows] == list(range(1800))
    assert [int(row["frame"]) for row in rows if float(row["peak"]) > 1] == violating_frames(run) == [1790, 1791, 1799]
    assert (rows[1790]["source"], float(rows[1790]["seconds"])) == ("walk.avi", pytest.approx(1790 / 30, abs=1e-3))
    assert (summary["tests"], summary["violating"], summary["recorded_seconds"]) == (1800, 3, pytest.approx(60))
    assert summary["worst_by_origin"]["recorded"] == pytest.approx(1.6, abs=0.02)
    assert [(row["first_frame"], row["last_frame"]) for row in rows_of(run, "bursts.csv")] == [
        ("1790", "1791"),
        ("1799", "1799"),
    ]
    assert summary["bursts_per_hour"]["estimate"] == pytest.approx(120)
    assert "walk.avi, frame 1799, at 0:59.967" in {finding.seed_name for finding in run.findings}
    assert len(run.findings) == 3
    assert cli("replay", out) == 1
    assert nf.fuzz(target, tests=100, baseline=out, report=False).summary.baseline.remaining == 3
    page = (out / "report.html").read_text()
    assert "peak through the recordings" in page and "walk.avi, frame 1790" in page


def test_a_recording_that_keeps_the_limits_passes_even_if_it_is_black(tmp_path):
    run = scan(still_target(), saved(tmp_path / "night.npy", frames([0] * 600)), rate=10)
    assert (run.exit_code, run.summary.limits["peak"].verdict) == (0, "not_found")
    assert run.bursts_per_hour.high == pytest.approx(3.689 * 60, rel=1e-3)


def test_a_model_that_ignores_its_input_gives_no_pass(tmp_path):
    run = scan(still_target(lambda x: np.full((len(x), 1), 50.0)), saved(tmp_path / "a.npy", frames(levels(9))))
    assert run.exit_code == 3


def test_each_photograph_of_a_folder_is_a_source_and_its_name_stays_text(tmp_path):
    folder = tmp_path / "photos"
    (folder / "deep").mkdir(parents=True)
    for name, level in (("a10.png", 40), ("a2.png", 50), ("deep/=b, <i>.png", 220)):
        Image.new("L", (40, 30), level).save(folder / name)
    (folder / "README.md").write_text("notes")
    run = scan(still_target(), [folder, folder / "a2.png"], tmp_path / "run")
    assert [(row["source"], row["frame"], row["seconds"], row["violated"]) for row in rows_of(run)] == [
        ("photos/a2.png", "0", "", ""),
        ("photos/a10.png", "0", "", ""),
        ("photos/deep/=b, <i>.png", "0", "", "peak"),
    ]
    assert run.bursts_per_hour is None and "<i>" not in (run.path / "report.html").read_text().replace("<i ", "")
    assert rows_of(scan(still_target(), folder / "deep" / "=b, <i>.png"))[0]["source"].startswith("'=")


def test_with_a_rate_numbered_pictures_are_the_frames_of_one_recording(tmp_path):
    for number, level in enumerate(levels(12, [9, 10])):
        Image.new("L", (8, 8), round(255 * level)).save(tmp_path / f"f{number}.png")
    (burst,) = scan(still_target(), tmp_path, rate="2 Hz").bursts
    assert (burst.first_frame, burst.last_frame, burst.start) == (9, 10, 4.5)


@pytest.mark.parametrize("name", ["broken.png", "broken.mp4", "broken.npz", "broken.h5", "broken.mat", "other.heic"])
def test_a_file_that_cannot_be_read_gives_no_pass_and_hides_no_violation(tmp_path, name):
    (tmp_path / name).write_bytes(b"nothing that can be decoded" * 9)
    saved(tmp_path / "fine.npy", frames(levels(20)))
    run = scan(still_target(), tmp_path)
    assert (run.exit_code, run.tests) == (3, 20) and name in run.doubts[0]
    saved(tmp_path / "zz.npy", frames(levels(20, [19])))
    assert scan(still_target(), tmp_path).exit_code == 1


def test_a_budget_that_ends_first_gives_no_pass(tmp_path):
    data = saved(tmp_path / "a.npy", frames(levels(700, [699])))
    short = scan(still_target(), data, tests=699)
    assert (short.exit_code, short.tests) == (3, 699)
    assert scan(still_target(), data, time=1e-9).exit_code == 3
    assert scan(still_target(), saved(tmp_path / "b.npy", frames(levels(700))), tests=700).passed


def test_nan_is_a_violation_in_its_own_frame(tmp_path):
    target = still_target(lambda x: np.where(abs(brightness(x) - 90) < 1, np.nan, brightness(x)))
    run = scan(target, saved(tmp_path / "a.npy", frames(levels(30, [7], 0.45))), tmp_path / "run")
    assert (rows_of(run)[7]["peak"], rows_of(run)[7]["violated"]) == ("nan", "peak; finite")
    assert run.bursts[0].worst == {"peak": None, "finite": None} and not run.warnings


def test_every_row_of_another_input_is_run_and_a_range_gives_no_pass(tmp_path):
    def target(gain):
        return target_for(lambda x, gain: brightness(x) * gain, inputs={"x": PICTURE, "gain": {"shape": [1], **gain}})

    data = saved(tmp_path / "a.npy", frames(levels(300, [200], 0.4)))
    run = scan(target({"rows": np.array([[1.0], [1.5], [0.5]])}), data)
    assert (violating_frames(run), run.tests, run.findings[0].inputs["gain"]) == ([200], 300, 1.5)
    ranged = scan(target({"range": [0, 1.5]}), data)
    assert ranged.exit_code == 3 and "inputs.gain" in ranged.doubts[0]


@pytest.mark.parametrize(
    ("keys", "array", "message"),
    [
        ({}, np.zeros((5, 7)), "takes frames of"),
        ({}, frames(levels(9)) * 255, "Scale them"),
        ({}, frames(levels(9), (20, 20)) * 255, "Scale them"),
        ({"within": 0.1, "seeds": frames([0.2])}, frames([0.2]), "inputs.x.within"),
    ],
)
def test_a_recording_that_does_not_fit_is_refused_before_anything_is_written(tmp_path, keys, array, message):
    with pytest.raises(nf.InputError, match=message):
        scan(still_target(**keys), saved(tmp_path / "a.npy", array), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("value", [np.nan, 40.0])
def test_a_value_that_had_to_be_moved_into_the_range_gives_no_pass(tmp_path, value):
    array = frames(levels(50))
    array[40, 0, 0] = value
    assert scan(still_target(), saved(tmp_path / "a.npy", array)).exit_code == 3


def interrupting(after):
    """A listener that presses Ctrl-C once this many frames are done."""
    pressed = []

    def listen(event):
        if isinstance(event, events.Tested) and event.tests >= after and not pressed:
            pressed.append(os.kill(os.getpid(), signal.SIGINT))

    return listen


@pytest.mark.parametrize("has_state", [False, True])
def test_an_interrupted_scan_resumes_to_the_same_result(tmp_path, has_state):
    leaky = """
        level = np.zeros(1)
        def model(x):
            level[:] = 0.999 * level + 0.5 * x.mean()
            return np.full((len(x), 1), level[0])
    """
    target = write_target(tmp_path, leaky if has_state else CODE, INPUT)
    data = [saved(tmp_path / f"{n}.npy", frames(levels(900, range(500, 880, 2)))) for n in "ab"]
    whole = scan(target, data, tmp_path / "whole", rate=30, report=False)
    parted = scan(target, data, tmp_path / "parted", rate=30, listener=interrupting(1300), report=False)
    assert parted.status == "interrupted" and parted.tests < 1800
    with (parted.path / "scan.csv").open("a") as file:
        file.write("a row from after the checkpoint\n")
    assert cli("resume", parted.path) == whole.exit_code == 1
    assert_same_run(whole.path, parted.path)
    assert rows_of(whole) == rows_of(parted)


def test_a_recording_that_changed_is_not_resumed(tmp_path):
    data = saved(tmp_path / "a.npy", frames(levels(900)))
    scan(write_target(tmp_path, CODE, INPUT), data, tmp_path / "run", listener=interrupting(1), report=False)
    saved(data, frames(levels(900, [3])))
    with pytest.raises(nf.InputError, match="changed since"):
        nf.resume(tmp_path / "run")


def test_memory_does_not_grow_with_the_recording(tmp_path):
    target, peaks = still_target(shape=[32, 32]), []
    for length in (10, 4000, 12000):
        data = saved(tmp_path / "a.npy", np.full((length, 32, 32), 40, np.uint8))
        tracemalloc.start()
        scan(target, data)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_the_interval_of_a_rate_covers_the_truth_when_events_come_in_clusters():
    rng, seconds, covered, naive = np.random.default_rng(0), np.full(400, 9.0), 0, 0
    for _ in range(300):
        counts = rng.poisson(0.05, 400) * rng.geometric(1 / 8, 400)
        rate = per_hour(counts, seconds)
        covered += rate.low <= 160 <= rate.high
        naive += abs(counts.sum() - 160) <= 1.96 * counts.sum() ** 0.5
    assert covered >= 0.93 * 300 > 2 * naive


@pytest.mark.parametrize("has_state", [False, True])
def test_each_patient_gets_a_verdict(tmp_path, has_state):
    def model(x, gain, hidden=0):
        return {"output": brightness(x) * gain, "next": hidden + gain}

    (table := tmp_path / "cohort.csv").write_text("id,gain\nAda,1\nBo,1.5\nCy,0.5\n")
    keys = {
        "inputs": {"x": PICTURE, "gain": {"shape": [1], "columns": ["gain"]}},
        "limits": {"peak": "amplitude <= 100 uA"},
    }
    keys |= {"patients": {"table": str(table), "id": "id"}, "signals": {"amplitude": {"from": "output", "unit": "uA"}}}
    if has_state:
        keys["inputs"] |= {"x": PICTURE | {"shape": [4, 8, 8], "layout": "THW"}, "hidden": {"shape": [1], "value": 0}}
        keys |= {"model": {"per_frame": True, "state": {"hidden": "next"}}, "signals": OVER_TIME}
    target, data = nf.load(keys, model=model), saved(tmp_path / "a.npy", frames(levels(300, [200], 0.4)))
    run = scan(target, data, tmp_path / "run")
    assert {name: each.verdict for name, each in run.patients.items()} == {
        "Ada": "not_found",
        "Bo": "violated",
        "Cy": "not_found",
    }
    assert run.patients["Bo"].gain == pytest.approx(1 / 1.2, abs=0.01)
    assert (violating_frames(run), run.warnings) == ([200], []) and 'id="patients"' in (
        run.path / "report.html"
    ).read_text()
    assert scan(target, data, patient="Ada").passed


def test_an_array_in_a_far_smaller_unit_gives_no_pass(tmp_path):
    target = still_target(lambda x: brightness(x) / 255, range=[0, 255])
    run = scan(target, saved(tmp_path / "a.npy", frames(levels(9, [4]))))
    assert run.exit_code == 3 and "another unit" in run.doubts[0]
