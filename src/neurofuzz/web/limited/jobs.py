"""Starts a job, or carries it on from its checkpoint."""

from importlib import import_module
from pathlib import Path
from typing import Any

from neurofuzz.store.directory import MANIFEST
from neurofuzz.web import layout
from neurofuzz.web.intake import targets
from neurofuzz.web.limited.feed import Feed

# A GPU's memory could be held to no limit.
_KINDS: dict[str, tuple[str, str, dict[str, str]]] = {
    "run": ("neurofuzz.api", "fuzz", {"device": "cpu"}),
    "prove": ("neurofuzz.prove", "prove", {}),
    "estimate": ("neurofuzz.estimate", "estimate", {}),
}


def carry_out(kind: str, name: str, settings: dict[str, Any]) -> dict[str, Any]:
    feed, out = Feed(), Path(layout.RUN)
    target = targets.build(targets.read(Path(layout.TARGET)), layout.FILES_FROM_WORK, name)
    name_of_module, start, fixed = _KINDS[kind]
    module = import_module(name_of_module)
    if (out / MANIFEST).exists():
        run = module.resume(out, target, feed)
    else:
        run = getattr(module, start)(target, out=out, listener=feed, **settings, **fixed)
    return {"status": run.summary.status, "doubts": run.summary.doubts, "warnings": run.warnings}
