"""The command that checks an assessment again."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from neurofuzz.cli import options
from neurofuzz.cli.console import conclude
from neurofuzz.report.blocks import Output


def verify(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The assessment's folder.", show_default=False)],
    trust: options.Trust = False,
    target: Annotated[Path | None, typer.Option(help="The original target, if the folder has no copy.")] = None,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Check an assessment again, wherever its folder now is.

    It checks the hashes, runs every finding, redoes every proof, and makes the document anew.
    Exits 0 if all of it holds, whatever the assessment's own verdict, and 3 if not.
    """
    from neurofuzz.assess import verification
    from neurofuzz.cli.progress import ProgressDisplay

    def work() -> Output:
        with ProgressDisplay(fails_on_violation=False) as display:
            found = verification.verify(directory, trust=trust, target=target, listener=display)
        facts = {"holds": found.holds, **asdict(found), "cannot_detect": verification.CANNOT_DETECT}
        return Output(found.describe(), facts, found.exit_code)

    conclude(work, quiet, as_json)
