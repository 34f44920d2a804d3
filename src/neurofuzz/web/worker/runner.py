"""Claims a queued task, runs it in the sandbox, and stores how it ended. It waits out a database that restarts."""

import logging
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from django.db import Error, InterfaceError, OperationalError, connection
from django.utils import timezone

from neurofuzz.errors import InputError, brief
from neurofuzz.web import queues
from neurofuzz.web.models import ACTIVE, JobRecord, State, Work, atomic
from neurofuzz.web.worker.handlers import HANDLERS, TaskHandler
from neurofuzz.web.worker.monitor import ProcessResult, run_sandboxed

STOPPING = threading.Event()
_RETRY_SECONDS = 1
_MODELS = {model.task: model for model in HANDLERS}
_log = logging.getLogger(__name__)
T = TypeVar("T")


def perform(task: str, pk: int, ticket: int, **_signal: Any) -> None:
    rows, now = _MODELS[task].objects.filter(pk=pk, ticket=ticket), timezone.now()
    try:
        if STOPPING.is_set():
            return
        # Only one claim can succeed, so nothing runs twice.
        retrying(lambda: rows.filter(state=State.QUEUED).update(state=State.RUNNING, started=now))
        if work := retrying(lambda: rows.filter(state=State.RUNNING, started=now).select_related("project").first()):
            _run(work, HANDLERS[type(work)](work))
    except Error:
        # Its row can't be trusted now. The next worker's recovery puts that right.
        _log.exception("the database failed during %s %s", task, pk)
        STOPPING.set()
    except Exception as error:
        _log.exception("%s %s failed in the worker", task, pk)
        message = f"The worker failed ({brief(error)})."
        retrying(lambda: rows.update(state=State.FAILED, message=message, ended=timezone.now()))
    finally:
        connection.close()


def retrying(step: Callable[[], T]) -> T:
    """Call `step` until the database answers, or the worker is told to stop."""
    while True:
        try:
            return step()
        except (OperationalError, InterfaceError) as error:
            _log.warning("waiting for the database (%s)", brief(error))
            connection.close()
            if STOPPING.wait(_RETRY_SECONDS):
                raise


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

    try:
        ended = run_sandboxed(retrying(handler.prepare), should_stop)
        retrying(lambda: _conclude(work, handler, ended))
    except InputError as error:
        message = str(error)
        retrying(lambda: _end(work, State.FAILED, message=message))
    if not retrying(lambda: work.current_row().filter(state__in=ACTIVE).exists()):
        handler.clean_up()


@atomic
def _conclude(work: Work, handler: TaskHandler, ended: ProcessResult) -> None:
    work.project.lock()
    if not work.current_row().filter(state=State.RUNNING).exists():
        return
    if not ended.was_cut_short:
        _end(work, **handler.outcome(ended))
    elif STOPPING.is_set() and _is_wanted(work):
        work.current_row().update(state=State.QUEUED)
    elif _requeue_after_kill(work):
        queues.enqueue(work)


def _is_wanted(work: Work) -> bool:
    return bool(work.current_row().filter(**({"cancelling": False} if isinstance(work, JobRecord) else {})).exists())


def _requeue_after_kill(work: Work) -> bool:
    """Return whether the work is queued again. That happens only once, since it may be the cause of the kill."""
    if not _is_wanted(work):
        _end(work, State.CANCELLED)
    elif work.restarts:
        _end(work, State.FAILED, message="It was killed twice, so it was not started again on its own.")
    else:
        return bool(work.current_row().update(state=State.QUEUED, restarts=1))
    return False


def _end(work: Work, state: str, **changes: Any) -> None:
    work.current_row().update(state=state, ended=timezone.now(), **changes)
