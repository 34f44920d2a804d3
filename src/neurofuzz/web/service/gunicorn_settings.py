"""One Gunicorn instance. The supervisor hands it a socket."""

from neurofuzz.processes.child import die_with_parent

wsgi_app = "django.core.wsgi:get_wsgi_application()"
preload_app = True
workers, worker_class, threads = 2, "gthread", 4
graceful_timeout = 5
loglevel = "warning"
control_socket_disable = True


def when_ready(_server: object) -> None:
    die_with_parent()
    # Before Gunicorn forks its workers, so that they share the imports and the first page is quick.
    import neurofuzz.web.urls  # noqa: F401
