"""Runs the command in a child process, so that a model which ends that process can't choose the exit code.

Without this, `os._exit(0)` inside a model would read as a pass.
"""

import multiprocessing
import os
import sys
from typing import Any

from neurofuzz.processes.child import describe_exit, die_with_parent
from neurofuzz.processes.interrupts import on_interrupt

NO_VERDICT = 3
_shared_code: Any = None


def main() -> None:
    # Spinning OpenMP threads make PyTorch many times slower once another process wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    code, returned = context.RawValue("i", NO_VERDICT), context.RawValue("b", False)
    child = context.Process(target=_work, args=(sys.argv[1:], code, returned))
    child.start()

    def pass_on(number: int) -> None:
        # On Windows the console sends Ctrl-C to the child too, and os.kill would end it outright.
        if os.name == "posix" and child.exitcode is None:
            os.kill(child.pid, number)

    with on_interrupt(pass_on):
        child.join()
        if not returned.value:
            print(
                f"The process ended in mid-command ({describe_exit(child.exitcode)}): the model may have crashed or "
                "exited, or memory ran out. A run keeps its last checkpoint; see it with neurofuzz show.",
                file=sys.stderr,
            )
    sys.exit(code.value)


def exit_at_worst_with(code: int) -> None:
    """Sets the exit code for a command that never returns. A confirmed violation outranks a crash."""
    if _shared_code is not None:
        _shared_code.value = code


def _work(arguments: list[str], code: Any, returned: Any) -> None:
    global _shared_code
    _shared_code = code
    die_with_parent()
    from neurofuzz.cli.app import execute

    result = execute(arguments)
    if result != NO_VERDICT:
        code.value = result
    returned.value = True
