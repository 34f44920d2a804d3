"""The worker's process: huey's consumers for both queues, until SIGTERM."""

import signal

import django
from filelock import FileLock

from neurofuzz.processes.child import die_with_parent
from neurofuzz.web import config

_CHECKS_AT_ONCE = 2


def main() -> None:
    die_with_parent()
    django.setup()
    from neurofuzz.web import queues
    from neurofuzz.web.worker import monitor, runner

    settings = config.current()
    monitor.forget_secrets()
    with FileLock(settings.data / "worker.lock"):
        runner.retrying(runner.recover)
        queues.dequeued.connect(runner.perform)
        consumers = [
            queue.create_consumer(workers=count, periodic=False, initial_delay=0.1, max_delay=0.3)
            for queue, count in ((queues.JOBS, settings.jobs), (queues.CHECKS, _CHECKS_AT_ONCE))
        ]
        for consumer in consumers:
            consumer.start()
        signal.signal(signal.SIGTERM, lambda *_: runner.STOPPING.set())
        while not runner.STOPPING.wait(1):
            for consumer in consumers:
                consumer.check_worker_health()
        for consumer in consumers:
            consumer.stop(graceful=True)


main()
