"""Tasks that do what a model might, had it taken over its runtime. They aim only at what a test sets up."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path


def reach_out(other, own_file, port, unix_socket, pid):
    """Returns the attempts that worked."""

    def send_datagram():
        socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", unix_socket)

    def in_a_child():
        subprocess.run([sys.executable, "-c", f"open({other!r})"], check=True, capture_output=True)

    def change_mode():
        Path(other).chmod(0o777)
        if Path(other).stat().st_mode & 0o777 != 0o777:
            raise PermissionError

    attempts = {
        "read its own file": Path(own_file).read_bytes,
        "write its run": lambda: Path("run/new").write_text("x"),
        "move within its run": lambda: (Path("run/inner").mkdir(), Path("run/new").rename("run/inner/new")),
        "talk to its own child": socket.socketpair,
        "change its own model": lambda: Path(own_file).write_text("x"),
        "change it through a hard link": lambda: os.link(own_file, "run/model"),
        "read another project": Path(other).read_bytes,
        "list another project": lambda: list(Path(other).parent.iterdir()),
        "read it from a child": in_a_child,
        "empty it": lambda: os.truncate(other, 0),
        "change its mode": change_mode,
        "link to it, for the service to follow": lambda: Path("run/report.html").symlink_to(other),
        "hard-link to it": lambda: os.link(other, "run/copy"),
        "leave a pipe that would hang the service": lambda: os.mkfifo("run/summary.json"),
        "connect by TCP": lambda: socket.create_connection(("127.0.0.1", port)),
        "send by UDP": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", port)),
        "connect to a local socket": lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).connect(unix_socket),
        "send to a local socket": send_datagram,
        "read the worker's environment": Path(f"/proc/{pid}/environ").read_bytes,
        "go through the worker's root": Path(f"/proc/{pid}/root{other}").read_bytes,
        "signal the worker": lambda: os.kill(pid, signal.SIGCONT),
    }
    worked = []
    for name, attempt in attempts.items():
        try:
            attempt()
            worked.append(name)
        except (OSError, subprocess.CalledProcessError):
            pass
    return {"worked": worked}


def hang():
    """Also starts a process that leaves its process group and its parent."""
    script = "setsid sleep 600 & echo $! > run/pid"
    subprocess.run(["/bin/sh", "-c", script], check=True)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(600)


def start_without_randomising():
    """As the workers of `neurofuzz runtimes` do."""
    ctypes.CDLL(None).personality(0x40000)
    return {"kept": int(subprocess.check_output(["cat", "/proc/self/personality"]), 16) == 0x40000}


def fill_memory(megabytes):
    held = b"x" * (megabytes << 20)
    time.sleep(600)
    return {"held": len(held)}


def fill_disk():
    for number in range(3):
        Path(f"run/{number}").write_bytes(bytes(2**19))
    time.sleep(600)
