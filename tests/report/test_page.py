import re
import shutil

import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.report import page
from neurofuzz.report.figures import pictures, pulse
from neurofuzz.space.inputs import Input
from tests.support import cli, summary_of, target_for, write_target


def words(run):
    return " ".join(
        re.sub(r"<style>.*?</style>|<[^>]*>", " ", (run.path / "report.html").read_text(), flags=re.S).split()
    )


def test_every_kind_of_run_has_a_report_that_the_directory_alone_reproduces(any_run):
    path = any_run.path / "report.html"
    assert any_run.warnings == []
    written = path.read_bytes()
    assert len(written) < 5_000_000
    assert not re.search(r"\b(safe|passed|None|nan)\b", words(any_run).replace("None given", "").replace("None of", ""))
    path.unlink()
    assert cli("report", any_run.path) == 0
    assert path.read_bytes() == written


@pytest.mark.parametrize(
    ("kind", "phrases"),
    [
        ("nothing found", ["No violation found", "not proof", "names no seeds", "By index, not by position"]),
        ("no verdict", ["No verdict", "ignores its input", "These limits, which have no verdict: peak"]),
        ("failed", ["No verdict", "&lt;b&gt;no"]),
        ("interrupted", ["Violated: peak", "The run was interrupted", "Not minimised yet"]),
        ("nan", ["finite: NaN or infinity"]),
        ("no ratio", ["against a bound of 10 uA", "either: false"]),
        ("many sites", ["of 20,000 electrodes", "worst of several neighbours"]),
        ("many limits", ["30. limit29", "The first 12 are drawn", "18 more limits not drawn"]),
        ("sites in 2-D", ["element [0, 11]", "the first axis of [4, 12]"]),
        ("several inputs", ["Input: left", "mean of 2 channels", "70 numbers in rows", "gain, which was held fixed"]),
        ("other names", ["device&#39;s positions", "Pulse on electrode R6", "drive of 0.75 mA would just keep"]),
    ],
)
def test_the_report_says_what_kind_of_run_it_was(run_of, kind, phrases):
    text = words(run_of(kind))
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_the_report_names_what_was_tested(run_of):
    run = run_of("demo")
    facts = [*run.manifest.hashes["model"].values(), *run.manifest.versions.values(), "3,000 tests", "Random seed 0"]
    facts += ["From [0.4, 20] to [0.6, 40]", "amplitude * phase &lt;= 250 nC", "0 of 16 violate"]
    text = words(run)
    assert [fact for fact in facts if fact not in text] == []


def test_the_replay_command_in_the_report_replays(run_of):
    command = re.search(r"Replay: neurofuzz (replay \S+ --finding \d+)", words(run_of("demo")))[1]
    assert cli(*command.split()) == 1


def test_a_run_that_was_killed_before_its_first_checkpoint_has_no_verdict(run_of, tmp_path):
    shutil.copy(run_of("demo").path / "manifest.json", tmp_path)
    assert cli("report", tmp_path) == 0
    assert "No verdict" in words(nf.Run(tmp_path))


@pytest.mark.parametrize(("rises_until", "verdict"), [(100, "had levelled off"), (10**6, "had not levelled off")])
def test_the_report_says_whether_the_search_had_levelled_off(tmp_path, rises_until, verdict):
    tests = []

    def model(x):
        return x * (10 + min(sum(tests), rises_until) / 20)

    def count(event):
        tests.append(len(getattr(event, "batch", ())))

    assert verdict in words(nf.fuzz(target_for(model), tests=1000, out=tmp_path, listener=count))


def test_the_allowed_pulse_is_right_for_a_limit_that_is_not_proportional():
    signals = {"amplitude": {"from": "output", "unit": "uA"}, "phase": "0.2 ms"}
    limits = {"squared": "(amplitude * phase / 1 nC) ** 2 <= 100"}
    (problem, *_) = nf.fuzz(target_for(lambda x: 200 * x, limits=limits, signals=signals), tests=200).problems
    assert "amplitude of 50 uA" in pulse.of_site(problem.lead.results, problem.limit, problem.worst.site).remedy


@pytest.mark.parametrize("count", [5, 60, 600])
def test_pictures_of_colour_noise_fit_the_size_limit(count):
    noise = np.random.default_rng(0).random((260, 260, 3), np.float32)
    each = Input("x", noise.shape, np.zeros(noise.size), np.ones(noise.size), layout="HWC")
    assert count * len(pictures.of_input(each, noise, pictures.longest_side(count), "")) < 2_500_000


@pytest.mark.parametrize(("gain", "code"), [(150, 1), (80, 0)])
def test_a_report_that_fails_changes_no_verdict(tmp_path, monkeypatch, capsys, gain, code):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(page, "render", full_disk)
    out = tmp_path / "run"
    assert cli("run", write_target(tmp_path, f"def model(x): return {gain} * x"), "--out", out, "--tests", 200) == code
    assert "No space left on device" in capsys.readouterr().out
    assert summary_of(out)["exit_code"] == code
    assert len(nf.Run(out).findings) == summary_of(out)["findings"]
    assert (out / "junit.xml").exists()


def test_a_temporary_run_writes_its_page_where_it_is_told(tmp_path):
    run = nf.fuzz(target_for(lambda x: 150 * x), tests=300)
    assert "Minimised" in run.report(tmp_path / "mine.html").read_text()
    with pytest.raises(nf.InputError, match=r"must end in \.html"):
        run.report(run.path / "run.sqlite")
