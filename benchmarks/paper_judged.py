"""Runs each published strategy, kills it in mid-run, resumes it, and has an independent judge score its findings.

usage: paper_judged.py TARGETS_FOLDER JUDGE.py COMPARISON [TARGET_NAME...]

COMPARISON is a folder written by `neurofuzz compare`. Each of its unbroken runs with seed 0 is made again with a
kill -9, and must end the same. Every run's findings must all violate, at the same sites, for the judge.
"""

import multiprocessing
import os
import runpy
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np

import neurofuzz as nf
from neurofuzz.engine import session
from neurofuzz.engine.events import Tested
from neurofuzz.strategies.table import PUBLISHED

TARGETS = ("retina_plain", "cortex_plain")


def run_until_killed(target_file, settings, out):
    def kill_past_half(event):
        if isinstance(event, Tested) and event.tests > settings.tests / 2:
            os.kill(os.getpid(), signal.SIGKILL)

    session.start(nf.load(target_file), settings, out, kill_past_half)


def resumes_the_same(context, target_file, unbroken, out):
    process = context.Process(target=run_until_killed, args=(target_file, unbroken.manifest.settings, out))
    process.start()
    process.join()
    resumed = nf.resume(out)
    findings = [run.stacked(run.findings) for run in (unbroken, resumed)]
    summaries = [run.summary.model_dump(exclude={"seconds"}) for run in (unbroken, resumed)]
    same_inputs = all(np.array_equal(array, findings[1][name]) for name, array in findings[0].items())
    return process.exitcode == -signal.SIGKILL and same_inputs and summaries[0] == summaries[1]


def judge_agrees(judge_file, target_file, run, export):
    exported = run.export(export)
    score = judge_file(target_file.parent / run.spec.model.path, export).score()
    return (score["violating"], score["sites"], score["outside_the_space"]) == (exported, run.summary.sites, 0)


def main(folder, judge, comparison, *names):
    judge_file = runpy.run_path(judge)["judge_file"]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "neurofuzz.jobs.search.job"])
    is_sound = True
    for name in names or TARGETS:
        target_file = Path(folder, f"{name}.toml")
        for strategy in PUBLISHED:
            runs = [nf.Run(path) for path in sorted(Path(comparison, "runs", name, strategy).iterdir())]
            with tempfile.TemporaryDirectory() as scratch:
                agreed = sum(judge_agrees(judge_file, target_file, run, Path(scratch, "found.npz")) for run in runs)
                same = resumes_the_same(context, target_file, runs[0], Path(scratch, "killed"))
            is_sound &= same and agreed == len(runs)
            print(
                f"{name} {strategy}: judge agrees on {agreed} of {len(runs)} runs; resumes the same: {same}", flush=True
            )
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 3 else __doc__)
