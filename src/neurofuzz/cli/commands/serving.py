"""The web service: serve."""

from pathlib import Path
from typing import Annotated, Any

import typer

from neurofuzz.cli.console import say
from neurofuzz.cli.options import Done
from neurofuzz.web.config import Config

_TEAM, _LIMITS, _INSTEAD = "For a team", "Limits", "Instead of serving"


def _limit(description: str) -> Any:
    return typer.Option(min=1, metavar="N", help=description, rich_help_panel=_LIMITS)


def serve(
    port: Annotated[
        list[int] | None,
        typer.Option(
            min=0, max=65535, metavar="N", help="On loopback. Repeat it for more instances.", show_default="8000"
        ),
    ] = None,
    data: Annotated[Path, typer.Option(metavar="DIR", help="Where everything is kept.")] = Path(
        "~/.local/share/neurofuzz"
    ),
    url: Annotated[
        str, typer.Option(metavar="https://HOST", help="Where the team reaches Nginx.", rich_help_panel=_TEAM)
    ] = "",
    jobs: Annotated[int, _limit("How many jobs run at once.")] = Config.jobs,
    job_time: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="How long a job may run at a stretch.", show_default="6h", rich_help_panel=_LIMITS
        ),
    ] = None,
    job_memory_mb: Annotated[int, _limit("Memory for a job.")] = Config.job_memory_mb,
    job_disk_mb: Annotated[int, _limit("Disk for a job.")] = Config.job_disk_mb,
    upload_mb: Annotated[int, _limit("Size of an upload, also once unpacked.")] = Config.upload_mb,
    project_mb: Annotated[int, _limit("Size of a project's files.")] = Config.project_mb,
    allow_environment: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[MODULE:]ID", help="A Gymnasium environment that targets may use.", rich_help_panel=_LIMITS
        ),
    ] = None,
    no_sandbox: Annotated[
        bool,
        typer.Option("--no-sandbox", help="For one person, on a host that has no sandbox.", rich_help_panel=_LIMITS),
    ] = False,
    nginx: Annotated[
        bool, typer.Option("--nginx", help="Print the Nginx configuration.", rich_help_panel=_INSTEAD)
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Run Django's deployment checks.", rich_help_panel=_INSTEAD)
    ] = False,
    reset_password: Annotated[
        str | None, typer.Option(metavar="USER", help="Print a link that sets a password.", rich_help_panel=_INSTEAD)
    ] = None,
) -> None:
    """Serve the web interface: upload a model, run it, watch it, share the evidence."""
    from neurofuzz import web
    from neurofuzz.jobs.options import to_seconds
    from neurofuzz.web.service import administration
    from neurofuzz.web.service.nginx import configuration

    seconds = Config.job_seconds if job_time is None else to_seconds(job_time, "job_time")
    ports = tuple(port or Config.ports)
    limits = jobs, seconds, job_memory_mb, job_disk_mb, upload_mb, project_mb
    config = Config(data, ports, url, *limits, tuple(allow_environment or ()), not no_sandbox)
    if nginx:
        print(configuration(config), end="")
    elif check:
        say(administration.check_deployment(config))
    elif reset_password is not None:
        say(administration.password_link(config, reset_password))
    else:
        web.serve(config, say)
    raise Done(0)
