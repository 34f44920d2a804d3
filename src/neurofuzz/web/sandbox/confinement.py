"""Confines a process for good: Landlock limits its files, and a seccomp filter takes away the network.

Neither needs root or a container. `python -m` of this module exits 0 if the host has both.
"""

import ctypes
import errno
import os
import socket
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

import neurofuzz
from neurofuzz.errors import NeurofuzzError

# From linux/landlock.h. These system calls have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE = (1 << bit for bit in range(6))
_MAKE_DIR, _MAKE_FILE, _REFER, _TRUNCATE = 1 << 7, 1 << 8, 1 << 13, 1 << 14
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_READ = _READ_FILE | _READ_DIR
# No symbolic links, pipes or devices: the service reads these folders afterwards.
_WRITE = _READ | _WRITE_FILE | _TRUNCATE | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _REFER
_SIGNALS_AND_ABSTRACT_SOCKETS = 0b11
# From linux/prctl.h, securebits.h and capability.h.
_SECURE_BITS, _ADOPT_ORPHANS, _NO_NEW_PRIVILEGES = 28, 36, 38
_ROOT_IS_ORDINARY, _CAPABILITY_VERSION = 0b11, 0x20080522
# From seccomp.h.
_ALLOW, _RETURN_ERRNO, _MASKED_EQUAL = 0x7FFF0000, 0x00050000, 7

_SYSTEM = ("/usr", "/lib", "/lib64", "/bin", "/etc/ld.so.cache", "/etc/fonts", "/etc/localtime", "/etc/mime.types")
# Landlock keeps the memory, environment and open files of other processes closed, even with /proc readable.
_KERNEL = ("/proc", "/sys/devices/system", "/sys/fs/cgroup", "/dev/urandom")
_DENIED = """
    socket io_uring_setup truncate chown lchown fchownat setxattr lsetxattr setxattrat removexattr lremovexattr
    removexattrat add_key keyctl request_key shmget shmat msgget semget mq_open memfd_secret unshare setns
"""
# Landlock does not cover these. They do nothing here, since libraries call them whenever they copy a file.
_IGNORED = "chmod fchmod fchmodat fchmodat2"


class SandboxUnavailable(NeurofuzzError):
    """This host can't confine a process."""


def installation() -> list[Path]:
    """Return the folders of programs and libraries, which every task may read."""
    own = (sys.prefix, sys.base_prefix, *neurofuzz.__path__, *sys.path)
    libraries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return [Path(each).resolve() for each in (*_SYSTEM, *own, *libraries) if each]


def confine(readable: Iterable[Path], writable: Iterable[Path]) -> None:
    """Confine this process and all that it starts. It must have only one thread. Raises SandboxUnavailable."""
    if sys.platform != "linux":
        raise SandboxUnavailable("it needs Linux")
    libc = ctypes.CDLL(None, use_errno=True)
    # Whatever it starts then stays among its descendants, whose memory counts and which end with it.
    for option in (_ADOPT_ORPHANS, _NO_NEW_PRIVILEGES):
        _checked("prctl", libc.prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    rights = dict.fromkeys(installation(), _READ | _EXECUTE) | dict.fromkeys([*map(Path, _KERNEL), *readable], _READ)
    _limit_files(libc, rights | dict.fromkeys([Path(os.devnull), *writable], _WRITE))
    _limit_system_calls()
    # If the service runs as root, this process keeps none of root's powers. Only root may make the first call.
    libc.prctl(_SECURE_BITS, *map(ctypes.c_ulong, (_ROOT_IS_ORDINARY, 0, 0, 0)))
    _checked("capset", libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)))


def _limit_files(libc: ctypes.CDLL, rights: dict[Path, int]) -> None:
    version = libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    if version < 2:
        raise SandboxUnavailable("it needs Linux 5.19 or later, with Landlock enabled")
    handled = (1 << {2: 14, 3: 15, 4: 15}.get(version, 16)) - 1
    attributes = struct.pack("QQQ", handled, 0, _SIGNALS_AND_ABSTRACT_SOCKETS if version >= 6 else 0)
    ruleset = _checked("Landlock", libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))
    for path in filter(Path.exists, rights):
        allowed, opened = rights[path] & handled & (handled if path.is_dir() else _OF_A_FILE), os.open(path, os.O_PATH)
        _checked("Landlock", libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, opened), 0))
        os.close(opened)
    _checked("Landlock", libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _limit_system_calls() -> None:
    try:
        seccomp = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        raise SandboxUnavailable("it needs libseccomp, which Debian has as libseccomp2") from None
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(_ALLOW))

    def answer(name: str, error: int, condition: bytes | None = None) -> None:
        # An older libseccomp does not know the newest calls.
        if (number := seccomp.seccomp_syscall_resolve_name(name.encode())) != -1:
            action = _RETURN_ERRNO | error
            _checked("seccomp", seccomp.seccomp_rule_add_array(rules, action, number, bool(condition), condition))

    for name in _DENIED.split():
        answer(name, errno.EACCES)
    for name in _IGNORED.split():
        answer(name, 0)
    # An isolated model talks over a pair of stream sockets. A pair for datagrams could send to any local socket.
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        answer("socketpair", errno.EACCES, struct.pack("IIQQ", 1, _MASKED_EQUAL, 0xF, kind))
    _checked("seccomp", seccomp.seccomp_load(rules))


def _checked(name: str, result: int) -> int:
    if result < 0:
        raise SandboxUnavailable(f"{name} failed: {os.strerror(ctypes.get_errno() if result == -1 else -result)}")
    return result


if __name__ == "__main__":
    try:
        confine([], [])
    except SandboxUnavailable as error:
        sys.exit(str(error))
