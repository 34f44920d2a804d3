"""A child process leaves nothing behind, however it or its parent ends."""

import signal
import subprocess
import sys

import psutil
import pytest

from neurofuzz.processes.child import ChildProcess, describe_exit

NAPPER = """
import subprocess, sys, time
from neurofuzz.processes.child import die_with_parent
die_with_parent()
print(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid, flush=True)
time.sleep(60)
"""


@pytest.fixture(autouse=True)
def napper(tmp_path, monkeypatch):
    (tmp_path / "napper.py").write_text(NAPPER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")


def has_ended(pid):
    try:
        process = psutil.Process(pid)
        for _ in range(200):
            if process.status() == psutil.STATUS_ZOMBIE or not psutil.wait_procs([process], 0.05)[1]:
                return True
    except psutil.NoSuchProcess:
        return True
    return False


def test_ending_a_child_ends_what_it_started():
    child = ChildProcess("napper", stdout=subprocess.PIPE)
    grandchild = int(child.stdout.readline())
    assert not child.has_ended_within(0.01)
    child.end()
    assert describe_exit(child.returncode) == "SIGKILL"
    assert has_ended(grandchild)


def test_a_killed_parent_takes_them_with_it():
    code = "from neurofuzz.processes.child import ChildProcess; ChildProcess('napper').wait()"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        grandchild = int(parent.stdout.readline())
        parent.send_signal(signal.SIGKILL)
    assert has_ended(grandchild)


def test_the_commands_supervisor_starts_without_numpy():
    code = "import sys, neurofuzz.cli.supervisor; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
