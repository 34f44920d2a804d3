"""Claims a queued task, runs it in the sandbox, and stores how it ended."""

import logging
import threading
import time
from typing import Any

from django.db import Error, close_old_connections, connection, transaction
from django.utils import timezone

from neurofuzz.errors import InputError, brief
from neurofuzz.web import queues
from neurofuzz.web.models import JobRecord, State, Work
from neurofuzz.web.worker.handlers import HANDLERS, TaskHandler
from neurofuzz.web.worker.monitor import ProcessResult, run_sandboxed

STOPPING = threading.Event()
_RETRY_SECONDS = 2
_MODELS = {model.task: model for model in HANDLERS}
_log = logging.getLogger(__name__)


def perform(task: str, pk: int, ticket: int, **_signal: Any) -> None:
    close_old_connections()
    rows = _MODELS[task].objects.filter(pk=pk, ticket=ticket)
    try:
        # Only one claim can succeed, so nothing runs twice.
        if STOPPING.is_set() or not rows.filter(state=State.QUEUED).update(state=State.RUNNING, started=timezone.now()):
            return
        if work := rows.select_related("project").first():
            _run(work, HANDLERS[type(work)](work))
    except Error:
        # Its row can't be trusted now. The next worker's recovery puts that right.
        _log.exception("the database failed during %s %s", task, pk)
        STOPPING.set()
    except Exception as error:
        _log.exception("%s %s failed in the worker", task, pk)
        rows.update(state=State.FAILED, message=f"The worker failed ({brief(error)}).", ended=timezone.now())
    finally:
        connection.close()


def await_database() -> None:
    while True:
        try:
            connection.ensure_connection()
            return
        except Error as error:
            _log.warning("waiting for the database (%s)", brief(error))
            time.sleep(_RETRY_SECONDS)


def recover() -> None:
    """Rebuild the queues. At a worker's start, whatever is marked as running was killed."""
    for queue in (queues.JOBS, queues.CHECKS):
        queue.flush()
    for model in _MODELS.values():
        for work in model.objects.filter(state=State.RUNNING):
            _requeue_after_kill(work)
        for work in model.objects.filter(state=State.QUEUED).order_by("queued"):
            queues.enqueue(work)


def _run(work: Work, handler: TaskHandler) -> None:
    def should_stop() -> bool:
        try:
            return STOPPING.is_set() or not _is_wanted(work)
        except Error:
            # A database that is restarting is no reason to end a job.
            connection.close()
            return False

    with handler.working_folder() as folder:
        ending = run_sandboxed(folder, work.task, handler.arguments(), handler.limits, should_stop)
        if not _was_cut_short(ending):
            _conclude(work, handler, ending)
        elif STOPPING.is_set() and _is_wanted(work):
            work.current_row().update(state=State.QUEUED)
        elif _requeue_after_kill(work):
            queues.enqueue(work)


def _is_wanted(work: Work) -> bool:
    return bool(work.current_row().filter(**({"cancelling": False} if isinstance(work, JobRecord) else {})).exists())


def _was_cut_short(ending: ProcessResult) -> bool:
    return ending.was_killed or (not ending.exceeded and (ending.result or {}).get("status") == "interrupted")


def _requeue_after_kill(work: Work) -> bool:
    """Return whether the work is queued again. That happens only once, since it may be the cause of the kill."""
    if not _is_wanted(work):
        _end(work, State.CANCELLED)
    elif work.restarts:
        _end(work, State.FAILED, message="It was killed twice, so it was not started again on its own.")
    else:
        return bool(work.current_row().update(state=State.QUEUED, restarts=1))
    return False


def _conclude(work: Work, handler: TaskHandler, ending: ProcessResult) -> None:
    try:
        with transaction.atomic():
            work.project.lock()
            if work.current_row().exists():
                _end(work, **handler.outcome(ending))
    except InputError as error:
        _end(work, State.FAILED, message=str(error))


def _end(work: Work, state: str, **changes: Any) -> None:
    work.current_row().update(state=state, ended=timezone.now(), **changes)
