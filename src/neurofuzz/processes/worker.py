"""The program that runs in a `supervisor.Worker`'s process. It answers each request with (problem, result)."""

import ctypes
import faulthandler
import os
import pkgutil
import re
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from neurofuzz.errors import InputError
from neurofuzz.files import MEGABYTE
from neurofuzz.processes.child import die_with_parent, limit_resource
from neurofuzz.processes.supervisor import CRASH, EXCEPTION, FIXED_ADDRESSES, OUT_OF_MEMORY, ending

_ALLOCATION_FAILED = re.compile(r"MemoryError|can't allocate memory|Failed to allocate|bad_alloc|Insufficient memory")
_QUERY, _NO_RANDOMISING = 0xFFFFFFFF, 0x40000  # of Linux's personality()
_ANSWERED = 113  # an exit code that no library is likely to use


def serve(connection: Connection) -> None:
    faulthandler.enable(all_threads=False)
    limit_resource("RLIMIT_CORE", 0)
    die_with_parent()
    opener, arguments, memory_mb = connection.recv()
    try:
        hosted, facts = pkgutil.resolve_name(opener)(*arguments)
    except InputError as error:
        connection.send((str(error), None))
        return
    _limit_memory(memory_mb)
    connection.send((None, facts))
    while True:
        (_answer_in_a_copy if getattr(hosted, "is_forked", False) else _answer)(hosted, connection)


def _answer(hosted: Any, connection: Connection) -> None:
    method, arguments = connection.recv()
    try:
        connection.send((None, getattr(hosted, method)(*arguments)))
    except BaseException:
        trace = traceback.format_exc()
        connection.send(((OUT_OF_MEMORY if _ALLOCATION_FAILED.search(trace) else EXCEPTION, trace), None))


def _answer_in_a_copy(hosted: Any, connection: Connection) -> None:
    """The copy is made before the request is read, so that each copy starts with the same memory."""
    if not (copy := os.fork()):
        try:
            _answer(hosted, connection)
            while not hosted.is_spent:
                _answer(hosted, connection)
            os._exit(_ANSWERED)
        finally:
            os._exit(1)
    if (code := os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1])) != _ANSWERED:
        connection.send(((CRASH, ending(code)), None))


def _limit_memory(megabytes: int) -> None:
    """On top of what the loaded object holds. Only Linux enforces it."""
    if sys.platform == "linux":
        held = re.findall(r"VmData:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]
        limit_resource("RLIMIT_DATA", int(held) * 1024 + megabytes * MEGABYTE)


def _fix_addresses() -> None:
    """Starts this program again without address randomisation, where the system allows that."""
    personality = ctypes.CDLL(None).personality
    if not (now := personality(_QUERY)) & _NO_RANDOMISING and personality(now | _NO_RANDOMISING) != -1:
        os.execv(sys.executable, sys.orig_argv)


if __name__ == "__main__":
    # Only once: where the system undoes the change at each start, this would never end.
    if os.environ.pop(FIXED_ADDRESSES, None) is not None and sys.platform == "linux":
        _fix_addresses()
    serve(Connection(int(sys.argv[1])))
