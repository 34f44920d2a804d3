"""Names inside a project's folder, which the pages, the worker and the sandbox agree on.

projects/ID/files/              what was uploaded
projects/ID/uploads/N/received  an upload that awaits its checks
projects/ID/targets/N/          a dry run
projects/ID/jobs/N/run          a run directory, as the command line writes it
"""

from pathlib import Path

FILES, RECEIVED, UNPACKED, RUN = "files", "received", "unpacked", "run"
TARGET, REQUEST, RESULT, LOG, FEED = "target.toml", "request.json", "result.json", "output.log", "feed.json"
# From the folder of a job or a dry run. Being relative, it keeps the server's paths out of reports and messages.
FILES_FROM_WORK = Path("../..", FILES)
OUTCOME = "outcome.json"  # of a job that has ended; see sandbox.tasks.run_job


def target_file_name(name: str) -> str:
    return f"{name.replace('/', '-')}.toml"
