"""Tells a damaged video from a whole one that has fewer frames than its header suggests.

Trimmed files, a varying frame rate and a longer sound track all do that. OpenCV ends a damaged file just as it ends a
whole one, and FFmpeg's complaints go only to the process's own output. So a second process reads the file.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import BinaryIO

_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_ERRORS_ONLY = "16"
# Listing the packets is quick, and shows damage to most containers. Otherwise they are decoded too.
_READ_AGAIN = """
import sys, cv2
def count(settings):
    capture, total = cv2.VideoCapture(sys.argv[1], cv2.CAP_FFMPEG, settings), 0
    while capture.grab():
        total += 1
    return total
if count([cv2.CAP_PROP_FORMAT, -1]) != int(sys.argv[2]) or sys.argv[1].lower().endswith((".gif", ".avi")):
    count([])
"""


def is_cut_short(path: Path) -> bool:
    """Whether a video's container says that it has more bytes than the file does."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(1024)
        if head.startswith(b"GIF8"):
            file.seek(-1, os.SEEK_END)
            return file.read() != b";"
        if head.startswith(_MATROSKA):
            return _matroska_bytes(head) > size
        return _chunks_end(file, size, is_riff=head.startswith(b"RIFF")) > size


def has_errors(path: Path, frames_read: int) -> bool:
    """Whether FFmpeg complains of anything in the file. If it can't be asked, the answer is yes."""
    settings = {"OPENCV_FFMPEG_LOGLEVEL": _ERRORS_ONLY, "OPENCV_LOG_LEVEL": "SILENT"}
    command = [sys.executable, "-P", "-W", "ignore", "-c", _READ_AGAIN, str(path.absolute()), str(frames_read)]
    try:
        done = subprocess.run(command, capture_output=True, env=os.environ | settings, check=False)
    except OSError:
        return True
    return bool(done.returncode or done.stdout or done.stderr)


def _matroska_bytes(head: bytes) -> int:
    """The length that a Matroska file gives for itself, or 0 if it gives none."""
    at = head.find(_SEGMENT) + len(_SEGMENT)
    if at < len(_SEGMENT) or at + 8 > len(head):
        return 0
    width = 9 - head[at].bit_length()
    unknown = 2 ** (7 * width) - 1
    size = int.from_bytes(head[at : at + width]) & unknown
    return 0 if size == unknown else at + width + size


def _chunks_end(file: BinaryIO, size: int, is_riff: bool) -> int:
    """Where the last top-level chunk of an AVI, MP4 or MOV file says that it ends."""
    at = 0
    while at + 8 <= size:
        file.seek(at)
        head = file.read(16)
        length = 8 + int.from_bytes(head[4:8], "little") if is_riff else int.from_bytes(head[:4])
        length = int.from_bytes(head[8:]) if length == 1 else length
        if not length and head[4:8] == b"mdat":  # which then runs to the end
            return size
        if length < 8 + is_riff:  # a hole
            return size + 1
        if not head[0 if is_riff else 4 :][:4].replace(b" ", b"").isalnum():  # a camera's own data, after the video
            return size
        at += length
    return at
