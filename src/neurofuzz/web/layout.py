"""Names inside a project's folder, which the pages, the worker and the sandbox agree on.

projects/ID/files/              what was uploaded
projects/ID/uploads/N/received  an upload that awaits its checks
projects/ID/targets/            dry runs
projects/ID/jobs/N/             a job's target file, with hard links to the files that it uses
projects/ID/jobs/N/run          a run directory, as the command line writes it
"""

import os
import re
import shutil
from pathlib import Path

FILES, RECEIVED, UNPACKED, RUN, TARGET, LOG = "files", "received", "unpacked", "run", "target.toml", "output.log"
# What the sandbox writes for the service. No file of a project starts with a dot.
STATUS = Path(".status")
RESULT, FEED, OUTCOME, SCRATCH = (STATUS / name for name in ("result.json", "feed.json", "outcome.json", "scratch"))
RESERVED = (RUN, LOG)  # in a job's folder, so no project's file may have these names
# From the folder of a dry run. Being relative, it keeps the server's paths out of messages.
FILES_FROM_WORK = Path("../..", FILES)
# A job stores its options' paths as absolute ones. Through this link they hold wherever its folder is moved.
WORKING_FOLDER = Path("/proc/self/cwd")
_JOB_FOLDER = re.compile(rb"""(?<![^\s"'=>(])/[^\s"'<>]*?/projects/[0-9a-f]{32}/jobs/\d+-\d{14}/?""")


def target_file_name(name: str) -> str:
    return f"{name.replace('/', '-').encode()[:200].decode(errors='ignore')}.toml"


def without_server_paths(text: bytes, folder: Path) -> bytes:
    """Make each path in a task's folder relative to that folder, as it is in run.zip."""
    for name in map(bytes, (folder.resolve(), WORKING_FOLDER)):
        text = text.replace(name + b"/", b"").replace(name, b".")
    # The data folder may have been moved since the job ran.
    return _JOB_FOLDER.sub(lambda found: b"" if found[0].endswith(b"/") else b".", text) if b"/jobs/" in text else text


def files_under(path: Path) -> list[Path]:
    """Return a file itself, or all the files in a folder that are not hidden, in order."""
    found = (each for each in (path, *path.rglob("*")) if each.is_file())
    return sorted(each for each in found if not any(part[0] == "." for part in each.relative_to(path).parts))


def link_files(source: Path, destination: Path) -> None:
    """Give a file, or each file of a folder, a second name. Those that have it already are left alone."""
    for path in files_under(source):
        if not (link := destination / path.relative_to(source)).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(path, link)
            except OSError:  # The file system has no hard links.
                shutil.copyfile(path, link)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
