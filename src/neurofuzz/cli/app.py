"""The list of commands, and the one place where exceptions become exit codes."""

import os
import traceback

import typer

from neurofuzz.cli import commands
from neurofuzz.cli.console import complain
from neurofuzz.cli.options import Done
from neurofuzz.errors import InputError, NeurofuzzError, brief, on_command_line

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

_HEADINGS = ("Start", "Search", "Look closer", "Go further")
for _heading in _HEADINGS:
    for _module in commands.modules():
        for _command in _module.COMMANDS.get(_heading, ()):
            app.command(rich_help_panel=_heading)(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"neurofuzz {version('neurofuzz')}")
        raise Done(0)


@app.callback()
def _root(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Show the version."),
) -> None:
    """Find the inputs that make a network break its safety limits.

    Exit codes: 0 no violation found, 1 violation, 2 bad input, 3 no verdict.
    """


def execute(arguments: list[str]) -> int:
    token = on_command_line.set(True)
    try:
        app(arguments, prog_name="neurofuzz")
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
