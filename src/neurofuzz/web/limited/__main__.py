"""Carries out order.json in the working folder, and answers in result.json."""

import json
import pkgutil
import traceback
from pathlib import Path
from typing import Any

from filelock import FileLock

from neurofuzz import files
from neurofuzz.errors import NeurofuzzError, brief
from neurofuzz.processes.child import die_with_parent, limit_resource
from neurofuzz.web import layout

_TASKS = {"upload": "admitting:admit", "target": "checking:check", "job": "jobs:carry_out"}


def main() -> None:
    die_with_parent()
    order = json.loads(Path(layout.ORDER).read_bytes())
    for name, most in order["rlimits"].items():
        limit_resource(name, most)
    # The process of a worker that was killed may take a moment to follow it.
    with FileLock(".lock"):
        files.write_text(Path(layout.RESULT), json.dumps(_result(order["task"], order["arguments"])))


def _result(task: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(pkgutil.resolve_name(f"{__package__}.{_TASKS[task]}")(**arguments))
    except NeurofuzzError as error:
        return {"error": str(error)}
    except MemoryError:
        return {"error": "it asked for more memory than its limit allows."}
    except Exception as error:
        traceback.print_exc()
        return {"error": f"neurofuzz itself failed ({brief(error)}). The server keeps a traceback in {layout.LOG}."}


main()
