"""The list of commands, and the one place where exceptions become exit codes."""

import os
import traceback
from collections.abc import Callable
from typing import Any

import typer

from neurofuzz.cli.commands import authoring, presets, reading, running, serving, verifying
from neurofuzz.cli.console import complain
from neurofuzz.cli.options import Done
from neurofuzz.errors import InputError, NeurofuzzError, brief, on_command_line
from neurofuzz.jobs.registry import JOBS

# Those that are no job, by the heading that --help lists them under.
_COMMANDS: dict[str, list[Callable[..., Any]]] = {
    "Start": [verifying.verify, authoring.init, authoring.check, presets.presets, running.demo],
    "Search": [running.resume],
    "Look closer": [reading.show, reading.export, reading.replay, reading.report, reading.minimise],
    "Go further": [serving.serve],
}


def build_app(arguments: list[str]) -> typer.Typer:
    """Make the command line. Only a job that the arguments name gets its options, which take time to import."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    for heading, commands in _COMMANDS.items():
        for name, job in JOBS.items():
            if job.heading == heading:
                app.command(name, rich_help_panel=heading)(running.job_command(name, name in arguments))
        for command in commands:
            app.command(rich_help_panel=heading)(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"neurofuzz {version('neurofuzz')}")
        raise Done(0)


def _root(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Show the version."),
) -> None:
    """Find the inputs that make a network break its safety limits.

    Exit codes: 0 no violation found, 1 violation, 2 bad input, 3 no verdict.
    """


def execute(arguments: list[str]) -> int:
    token = on_command_line.set(True)
    try:
        build_app(arguments)(arguments, prog_name="neurofuzz")
    except Done as done:
        return done.code
    except SystemExit as stop:
        # The parser's own 0 and 2 stand. Its 1 and 130, for a closed pipe or Ctrl-C, are no verdict.
        return stop.code if stop.code in (0, 2) and isinstance(stop.code, int) else 3
    except InputError as error:
        complain(str(error))
        return 2
    except (PermissionError, IsADirectoryError, NotADirectoryError, FileNotFoundError) as error:
        complain(f"{error.filename}: {error.strerror}. Check the path and its permissions.")
        return 2
    except (NeurofuzzError, OSError) as error:
        complain(str(error))
    except BaseException as error:
        if os.environ.get("NEUROFUZZ_DEBUG"):
            traceback.print_exc()
        complain(f"neurofuzz itself failed ({brief(error)}). Set NEUROFUZZ_DEBUG=1 for a traceback to report.")
    finally:
        on_command_line.reset(token)
    return 3
