"""Commands that spend time: one for each job of the registry, and resume and demo."""

import inspect
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurofuzz.cli import options
from neurofuzz.cli.console import conclude, say
from neurofuzz.cli.options import Done
from neurofuzz.cli.supervisor import NO_VERDICT, exit_at_worst_with
from neurofuzz.errors import OptionError
from neurofuzz.jobs import registry
from neurofuzz.report.blocks import Block, Caution, Line, Output, command

if TYPE_CHECKING:
    from neurofuzz.jobs.options import Parameter
    from neurofuzz.jobs.run import Run

_DEMO_FOLDER = Path(__file__).parents[2] / "demo"
_KEYWORD = inspect.Parameter.KEYWORD_ONLY


class DemoEncoder(StrEnum):
    """The encoders that ship with neurofuzz."""

    retina = "retina"
    cortex = "cortex"


def job_command(name: str, with_options: bool) -> Callable[..., None]:
    """Make the function that Typer turns into a job's command."""

    def perform(*, quiet: options.Quiet = False, as_json: options.Json = False, **given: Any) -> None:
        conclude(lambda: _start(name, given), quiet, as_json)

    perform.__doc__, own = registry.JOBS[name].purpose, []
    if with_options:
        options_type = registry.options_type(name)
        perform.__doc__ += "\n\n" + inspect.cleandoc(options_type.__doc__ or "").partition("\n\n")[2]
        own = [_argument(each) for each in options_type.parameters()]
    *shared, _ = inspect.signature(perform).parameters.values()
    perform.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return perform


def resume(
    directory: options.Directory,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Spread the work over this many Ray workers.")
    ] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use the workers of this Ray cluster.")] = None,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Carry on an interrupted job."""
    from neurofuzz.cli.progress import ProgressDisplay
    from neurofuzz.jobs import life

    def carry_on() -> Output:
        name = life.manifest_to_resume(directory).job
        job_type = registry.job_type(name)
        if job_type.fails_on_violation and job_type.run_type(directory).summary.exit_code == 1:
            exit_at_worst_with(1)
        with ProgressDisplay(job_type.fails_on_violation) as display:
            return _output(life.resume(directory, listener=display, workers=workers, ray=ray))

    conclude(carry_on, quiet, as_json)


def demo(
    encoder: Annotated[DemoEncoder, typer.Argument(help="Which encoder.")] = DemoEncoder.retina,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder.", show_default="in runs/")] = None,
    tests: Annotated[int, typer.Option(min=1, help="The most tests for each step.")] = 20_000,
    fix: Annotated[bool, typer.Option("--fix", help="Assess it: find, fix and prove, with one document.")] = False,
    copy: Annotated[Path | None, typer.Option(metavar="DIR", help="Only copy the demo's files here.")] = None,
) -> None:
    """Fuzz or assess a small trained encoder that ships with neurofuzz."""
    from neurofuzz.jobs.options import unused_directory

    if copy:
        if copy.exists():
            raise OptionError("copy", f"{copy} exists already. Name a new folder.")
        shutil.copytree(_DEMO_FOLDER, copy)
        say("Copied the demo. Try: ", command("check", copy / f"{encoder}.toml"))
        raise Done(0)

    def search() -> Output:
        folder = out or unused_directory(Path("runs"), f"demo-{encoder}")
        try:
            given = {"target": _DEMO_FOLDER / f"{encoder}.toml", "out": folder, "tests": tests}
            result = _start("assess", given | {"fix": True}) if fix else _start("run", given)
        finally:
            exit_at_worst_with(NO_VERDICT)
        # Finding violations is the demo working as it should.
        is_done = result.facts["status"] == "finished" and result.exit_code in ((0,) if fix else (0, 1))
        return replace(result, exit_code=0 if is_done else NO_VERDICT)

    conclude(search)


def _argument(each: "Parameter") -> inspect.Parameter:
    """Every default is None here, so that the job can tell which options were given."""
    shown, declared = each.presentation, list[str]()
    kind: Any = list[each.kind] if each.many else each.kind  # type: ignore[name-defined]
    keys: dict[str, Any] = {"help": each.description, "metavar": shown.metavar or "|".join(each.choices) or None}
    keys["show_default"] = shown.shown_default or (str(each.default) if each.default or each.default == 0 else False)
    if shown.flag or each.default is False:
        declared = [f"--{shown.flag or each.name.replace('_', '-')}"]
    if each.default is False:
        keys["show_default"] = False
    info = (
        typer.Argument(**keys)
        if shown.positional
        else typer.Option(*declared, rich_help_panel=shown.group or None, **keys)
    )
    default = inspect.Parameter.empty if shown.required else None
    return inspect.Parameter(each.name, _KEYWORD, default=default, annotation=Annotated[kind | None, info])


def _start(name: str, given: dict[str, Any]) -> Output:
    began = time.monotonic()
    given["out"] = given["out"] or registry.options_type(name).parse(given).default_out()

    from neurofuzz.cli.progress import ProgressDisplay
    from neurofuzz.jobs import life

    with ProgressDisplay(registry.job_type(name).fails_on_violation) as display:
        return _output(life.start(name, listener=display, began=began, **given))


def _output(run: "Run") -> Output:
    from neurofuzz.store.directory import REPORT

    exit_at_worst_with(1 if run.summary.exit_code == 1 else NO_VERDICT)
    blocks: list[Block] = [*run.describe(), *map(Caution, run.warnings)]
    blocks += [Line(f"Report: {run.path / REPORT}")] * (not run.warnings)
    blocks.append(Line("Look closer with: ", command("show", run.path)))
    return Output(blocks, run.summary.model_dump(mode="json"), run.summary.exit_code)
