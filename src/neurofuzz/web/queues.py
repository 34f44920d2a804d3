"""Two huey queues, so that a dry run never waits behind a long job.

They carry only numbers. The database says what is to be done, and the queues are rebuilt from it at each start.
"""

from functools import partial

from django.db import transaction
from django.db.models import F
from django.dispatch import Signal
from django.utils import timezone
from huey import SqliteHuey

from neurofuzz.web import config
from neurofuzz.web.models import JobRecord, State, Work

# The worker connects to this, so that the pages need not import it.
dequeued = Signal()


def _announce(task: str, pk: int, ticket: int) -> None:
    dequeued.send(None, task=task, pk=pk, ticket=ticket)


_FILE = str(config.current().data / config.QUEUE)
JOBS, CHECKS = (SqliteHuey(name, filename=_FILE, results=False, timeout=30) for name in ("jobs", "checks"))
_TASKS = {queue: queue.task()(_announce) for queue in (JOBS, CHECKS)}
for _queue in _TASKS:
    # Gunicorn forks after this import, and a connection must not cross a fork.
    _queue.storage.close()


def submit(work: Work, **changes: object) -> None:
    """Store these changes and queue the work. Any earlier entry for it in a queue is ignored from now on."""
    fresh = {"state": State.QUEUED, "message": "", "restarts": 0, "queued": timezone.now(), "ended": None}
    type(work).objects.filter(pk=work.pk).update(ticket=F("ticket") + 1, **(fresh | changes))
    work.refresh_from_db()
    enqueue(work)


def enqueue(work: Work) -> None:
    task = _TASKS[JOBS if isinstance(work, JobRecord) else CHECKS]
    transaction.on_commit(partial(task, work.task, work.pk, work.ticket))
