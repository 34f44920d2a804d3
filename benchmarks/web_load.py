"""Users watch a running job: how many requests fail, and how much of its speed does the job keep?

    python -m benchmarks.web_load [--users 50] [--rounds 4] [--seconds 8]

It starts a service of its own on loopback. Quiet and watched spells alternate, so that both meet the same machine.
"""

import argparse
import json
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import requests

from tests.web.harness import Service, until

PAUSE_SECONDS = 2.0  # as in live.js


def watch(person, job, delay, stop):
    """As a browser does: the page, then its live part. Returns each request's seconds, or None if it failed."""
    times, path = [], job
    while not stop.wait(delay):
        began = time.monotonic()
        try:
            answer = person.get(path)
            is_right = answer.status_code == 200 and 'data-state="running' in answer.text and "<svg" in answer.text
        except requests.RequestException:
            is_right = False
        times.append(time.monotonic() - began if is_right else None)
        path, delay = f"{job}/progress", PAUSE_SECONDS
    return times


def cpu_seconds(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def spell(service, seconds):
    """Tests a second, from one checkpoint to another, and the cores that the job and the pages used."""
    summary = next(service.data.glob("projects/*/jobs/*/run/summary.json"))
    groups = [service.processes(word) for word in ("web.sandbox", "gunicorn")]

    def at_next_checkpoint():
        last = summary.stat().st_mtime
        written = until(lambda: (now := summary.stat().st_mtime) != last and now)
        return np.array([written, json.loads(summary.read_bytes())["tests"], *map(cpu_seconds, groups)])

    before = at_next_checkpoint()
    time.sleep(seconds)
    change = at_next_checkpoint() - before
    return change[1:] / change[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"--users": 50, "--rounds": 4, "--seconds": 8}.items():
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    quiet, watched, times = [], [], []
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service:
        owner = service.owner()
        project = owner.project()
        owner.settled(f"{project}/uploads/{owner.api(f'{project}/demo', {})['id']}")
        people = [owner.invite(f"user{number}") for number in range(options.users)]
        for person in people:
            owner.api(f"{project}/members", {"user": person.name, "role": "viewer"})
        job = owner.start(owner.target(project, "retina"), time="1h")
        until(lambda: (owner.api(job)["summary"] or {"tests": 0})["tests"] > 20_000)
        for _ in range(options.rounds):
            quiet.append(spell(service, options.seconds))
            stop = threading.Event()
            with ThreadPoolExecutor(len(people)) as pool:
                delays = np.linspace(0, PAUSE_SECONDS, len(people), endpoint=False)
                watchers = [
                    pool.submit(watch, person, job, delay, stop) for person, delay in zip(people, delays, strict=True)
                ]
                try:
                    watched.append(spell(service, options.seconds))
                finally:
                    stop.set()
            times += [seconds for watcher in watchers for seconds in watcher.result()]

    answered = [1000 * seconds for seconds in times if seconds is not None]
    print(f"{options.users} users, {len(times):,} requests, {len(times) - len(answered)} errors")
    print(f"Answers: median {statistics.median(answered):.0f} ms, 95th percentile {np.percentile(answered, 95):.0f} ms")
    for name, spells in (("Quiet", quiet), ("Watched", watched)):
        speed, job_cores, page_cores = np.mean(spells, 0)
        print(f"{name}: {speed:,.0f} tests/s; cores: {job_cores:.2f} for the job, {page_cores:.2f} for the pages")
    rounds = ", ".join(f"{one[0] / other[0]:.2f}" for one, other in zip(watched, quiet, strict=True))
    kept = np.mean(watched, 0)[0] / np.mean(quiet, 0)[0]
    print(f"The job kept {kept:.2f} of its speed (by round: {rounds})")
    return int(kept < 0.5 or len(answered) < len(times))


if __name__ == "__main__":
    raise SystemExit(main())
