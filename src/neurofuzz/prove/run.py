"""The run directory of a proof."""

from collections.abc import Iterator
from typing import ClassVar

from neurofuzz import files
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.prove.summary import ProofSummary, RadiusSummary, SeedRadius
from neurofuzz.report import page
from neurofuzz.report.blocks import Block, Caution, Grid, Line
from neurofuzz.report.spreadsheet import as_csv
from neurofuzz.store.evidence import write_npz

RADII, NEAREST = "radius.csv", "radius.npz"
NEAREST_PREFIX = "nearest."  # of the inputs among the stored measurements
_ROWS_IN_TERMINAL, _ROWS_IN_REPORT = 10, 200


class ProofRun(SearchRun):
    """A proof's verdicts, bounds and findings, and the radii around its seeds if they were asked for."""

    summary_type: ClassVar[type[ProofSummary]] = ProofSummary
    summary: ProofSummary

    def describe(self) -> Iterator[Block]:
        yield from super().describe()
        if self.summary.radius:
            yield from _of_radii(self.summary.radius, _ROWS_IN_TERMINAL)

    def sections(self) -> list[page.ReportSection]:
        sections = super().sections()
        if self.summary.radius:
            blocks = _of_radii(self.summary.radius, _ROWS_IN_REPORT)
            sections.insert(1, page.from_blocks("radius", "Around the seeds", blocks))
        return sections

    def conclude(self, report: bool) -> None:
        if self.summary.radius:
            rows = [list(each.model_dump().values()) for each in self.summary.radius.seeds]
            files.write_text(self.path / RADII, as_csv(list(SeedRadius.model_fields), rows))
        # The inputs would show patients' values.
        if self.summary.radius and not self.is_anonymised:
            stored = {name: x for name, x in self.measurements.items() if name.startswith(NEAREST_PREFIX)}
            write_npz(self.path / NEAREST, {name.removeprefix(NEAREST_PREFIX): x for name, x in stored.items()})
        super().conclude(report)


def _of_radii(radii: RadiusSummary, most: int) -> Iterator[Block]:
    if radii.obstacle:
        yield Caution(f"No radius is proved: {radii.obstacle}.")
    elif radii.proved:
        yield Line(
            f"Around half of the seeds or more, every limit is proved while no value of {radii.input} changes by over ",
            (f"{radii.proved:g} {radii.unit}", "bold"),
            ".",
        )
    if radii.violated is not None:
        yield Line(f"The median distance to a known violation is {radii.violated:g} {radii.unit}.")
    bare = sum(not each.proved and each.violated != 0 for each in radii.seeds)
    if bare and not radii.obstacle:
        yield Caution(f"{bare:,} of {len(radii.seeds):,} seeds have no proved radius. Give more time, or fewer seeds.")
    ordered = sorted(radii.seeds, key=lambda each: (each.proved, each.violated is None, each.violated))
    headings = ["Seed", f">Proved within ({radii.unit})", ">Violated at", "Limit"]
    yield Grid(headings, [_row(each) for each in ordered[:most]])
    if len(ordered) > most:
        yield Line(f"These are the {most} smallest of {len(ordered):,}. {RADII} has them all.")


def _row(each: SeedRadius) -> list[str]:
    violated = "not found" if each.violated is None else f"{each.violated:g}"
    return [each.seed, f"{each.proved:g}" if each.proved else "none", violated, each.limit or ""]
