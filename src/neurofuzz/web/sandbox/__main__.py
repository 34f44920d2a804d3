"""Runs the task that request.json in the working folder describes, and writes result.json."""

import json
import traceback
from pathlib import Path
from typing import Any

from filelock import FileLock

from neurofuzz import files
from neurofuzz.errors import NeurofuzzError, brief
from neurofuzz.processes.child import die_with_parent, limit_resource
from neurofuzz.web import layout


def main() -> None:
    die_with_parent()
    request = json.loads(Path(layout.REQUEST).read_bytes())
    for name, most in request["rlimits"].items():
        limit_resource(name, most)
    # The process of a worker that was killed may take a moment to follow it.
    with FileLock(".lock"):
        files.write_text(Path(layout.RESULT), json.dumps(_result(request["task"], request["arguments"])))


def _result(task: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        from neurofuzz.web.sandbox.tasks import TASKS

        return TASKS[task](**arguments)
    except NeurofuzzError as error:
        return {"error": str(error)}
    except MemoryError:
        return {"error": "it asked for more memory than its limit allows."}
    except Exception as error:
        traceback.print_exc()
        return {"error": f"neurofuzz itself failed ({brief(error)}). The server keeps a traceback in {layout.LOG}."}


main()
