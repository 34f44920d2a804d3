"""The document: a first page in plain sentences, and then the parts of a risk file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from markupsafe import Markup

from neurofuzz.assess import claims, rules, scope, seal, trust
from neurofuzz.assess.folder import AssessmentFolder
from neurofuzz.assess.merging import ModelVerdicts
from neurofuzz.assess.steps import LIMITER, SEARCH, Step
from neurofuzz.assess.summary import AssessmentSummary
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.limiter.result import LIMITER as LIMITER_FILE
from neurofuzz.limiter.result import LimiterRun
from neurofuzz.limits.limit import BUILT_IN, Limit
from neurofuzz.report import overview, page, patients, sections, wording
from neurofuzz.report.blocks import Block, Caution, Grid, Headline, Line
from neurofuzz.report.case import MOST_DRAWN, ReportData
from neurofuzz.report.sections import problems
from neurofuzz.report.sections import scope as scope_section
from neurofuzz.store.evidence import Finding
from neurofuzz.store.summary import JobSummary
from neurofuzz.triage.problems import Problem

TITLES = {
    "summary": "Summary",
    "hazards": "1. Hazards",
    "evidence": "2. Evidence",
    "control": "3. Control",
    "verification": "4. Verification of the control",
    "residual-risk": "5. Residual risk",
    "method": "6. Assumptions, method and record",
}
_LIMITS_ON_FIRST_PAGE, _UNKNOWNS_ON_FIRST_PAGE, _MOST_FILES = 6, 4, 12
_MOST_PATIENTS = 500
_ORDER = ("violated", "not_checked", "not_found", "proved")
_LINES_ON_A_SHEET, _FIXED_LINES = 60, 21  # of A4; those of the headings and the parts that never grow


@dataclass(frozen=True)
class AssessedCase(ReportData):
    """Its commands say that the model is trusted, where it is code."""

    runs_code: bool = False

    def command(self, name: str, *options: object) -> str:
        return super().command(name, *options, *["--trust"] * self.runs_code)


class Document:
    """Makes the sections. They depend on nothing but the folder's contents, so that `verify` can make them again."""

    def __init__(self, folder: AssessmentFolder, summary: AssessmentSummary) -> None:
        self.folder, self.summary = folder, summary
        self.manifest = folder.manifest_of(folder.original) or folder.manifest_of(folder.judged)
        self.limits = self.manifest.limits().all if self.manifest else []
        self.models = [model for model in (folder.original, folder.fixed) if model]
        # A figure of an input, or of a value against its bound, would show a patient's values.
        self.is_withheld = folder.is_anonymised and bool(folder.original.patients)
        self.drawn = {id(model): self._chosen(model) for model in self.models}

    def sections(self) -> list[page.ReportSection]:
        view: dict[str, Any] = {
            "document": self,
            "folder": self.folder,
            "summary": self.summary,
            "claims": claims,
            "scope": scope,
        }
        view["rules"] = rules
        return [page.from_template(name, title, view, "neurofuzz.assess") for name, title in TITLES.items()]

    def first_page(self) -> dict[str, Any]:
        """Return the first page's table, worst first, its unknowns, and the scale at which it fits on one sheet."""
        rows = [(limit, self.claims_on(limit.name)) for limit in self._by_verdict()]
        # The two built-in limits get one line between them, unless there is more to say.
        quiet = [own for limit, own in rows if limit.is_built_in and all(each.kind != "finding" for each in own)]
        is_merged = len(quiet) == len(BUILT_IN) and len({tuple(each.lead for each in own) for own in quiet}) == 1
        rows = [row for row in rows if not (is_merged and row[0].is_built_in)]
        shown, unknowns = rows[:_LIMITS_ON_FIRST_PAGE], self._first_unknowns()
        prose = [*unknowns, claims.what_was_done(self.folder), *(each.text for each in claims.control(self.folder))]
        prose += [each.text for model in self.models for each in claims.likelihood(self.folder, model)]
        lines = sum(1.3 + len(text) // 120 for text in prose)
        lines += sum(
            0.8 + max(2.6, 1 + max(len(each.text) for each in own) // (45 if own[1:] and own[1].text else 72))
            for _, own in shown
        )
        return {
            "rows": shown,
            "more": len(rows) - len(shown),
            "built_in": [replace(each, text="") for each in quiet[0]] if is_merged else [],
            "is_even": any(own[-1].text for _, own in shown),
            "unknowns": unknowns,
            "scale": round(min(1, (_LINES_ON_A_SHEET / (lines + _FIXED_LINES)) ** 0.75), 2),
        }

    def claims_on(self, limit: str) -> list[claims.Claim]:
        return [self.claim(model, limit) for model in self.models]

    def claim(self, model: ModelVerdicts, limit: str) -> claims.Claim:
        """A violation links to its drawn finding, if it has one."""
        own = claims.of_limit(self.folder, model, limit)
        drawn = (each for each in self.drawn[id(model)] if each[1].limit.name == limit)
        return next((replace(own, anchor=finding_id(*each)) for each in drawn), own)

    def _first_unknowns(self) -> list[str]:
        found = scope.unknowns(self.folder, self.summary)
        more = len(found) - _UNKNOWNS_ON_FIRST_PAGE
        shown = found if more <= 1 else [*found[:_UNKNOWNS_ON_FIRST_PAGE], f"{more} more points, in section 5."]
        return [*shown, *scope.beyond_scope(self.folder)]

    def findings(self, model: ModelVerdicts) -> list[tuple[str, AssessedCase, dict[str, Any]]]:
        """Return the id, the run and the figures of each finding that is drawn."""
        chosen = self.drawn[id(model)]
        side = problems.picture_side(self.folder.run(chosen[0][0]), len(chosen)) if chosen else 0
        cases = [self.case(step) for step, _ in chosen]
        return [
            (finding_id(step, problem), case, problems.details(case, problem, side))
            for case, (step, problem) in zip(cases, chosen, strict=True)
        ]

    def case(self, step: Step) -> AssessedCase:
        run = self.folder.run(step)
        return AssessedCase(run, [], run.shown_as.as_posix(), bool(trust.code_in(run.spec.as_written())))

    def step_results(self, step: Step) -> Markup:
        """Return one step's own tables and figures."""
        if step not in self.folder.results:
            return Markup()
        run, result = self.folder.run(step), self.folder.results[step]
        if step.job == "scan":
            drawn = [each for each in run.sections() if each.id == "timeline" and not self.is_withheld]
        else:
            is_shown = step is SEARCH or (step.job == "run" and result.violated)
            drawn = sections.of_search(self.case(step), ["array"] * is_shown)
        return _scoped(step.name, Markup().join([_html(self._tables(step, run, result)), *(e.body for e in drawn)]))

    def patients(self, model: ModelVerdicts) -> Markup:
        return _html(patients.blocks(JobSummary(patients=model.patients), _MOST_PATIENTS))

    def cost(self) -> Markup:
        run = LimiterRun(self.folder.path / LIMITER.name)
        run.shown_as = run.path.relative_to(self.folder.path)
        # What it says of the limiter's own file is left out, since only the fixed model is assessed and verified.
        blocks = [
            block
            for block in run.describe()
            if not isinstance(block, Headline) and not (isinstance(block, Line) and LIMITER_FILE in str(block.cells))
        ]
        drawn = [] if self.is_withheld else [each.body for each in run.sections() if each.id == "percepts"]
        return Markup().join([_html(blocks), *drawn])

    def scope_view(self) -> dict[str, Any] | None:
        return next((scope_section.view(self.case(step)) for step in self.folder.results), None)

    def assumptions(self) -> list[str]:
        results = self.folder.results.values()
        own = [text for each in results for text in getattr(each, "assumptions", ())]
        notes = [note for step, each in self.folder.results.items() if step.job != "estimate" for note in each.notes]
        return list(dict.fromkeys([*own, *notes]))

    def hashes(self) -> list[tuple[str, str]]:
        """Return the SHA-256 of each model's files, of the target files, and of the seeds' values."""
        listed = seal.listed(self.folder.path) if self.summary.fingerprint else {}
        rows = [(name, digest) for name, digest in listed.items() if re.fullmatch(r"[^/]+/[^/]+\.(toml|onnx)", name)]
        if manifest := self.folder.manifest_of(self.folder.original):
            model = [(f"the model: {name}", digest) for name, digest in manifest.hashes["model"].items()]
            seeds = [(f"the values of {name}", digest) for name, digest in manifest.hashes["seeds"].items()]
            rows = [*model[:_MOST_FILES], *seeds, *rows]
        return rows

    def _by_verdict(self) -> list[Limit]:
        def rank(limit: Limit) -> list[float]:
            own = [model.limits[limit.name] for model in reversed(self.models) if limit.name in model.limits]
            return [*(_ORDER.index(each.verdict) for each in own), *(-(each.worst or 0) for each in own[-1:])]

        return sorted(self.limits, key=rank)

    def _chosen(self, model: ModelVerdicts) -> list[tuple[Step, Problem]]:
        """For each violated limit, choose its worst finding and the most ordinary one."""
        chosen: dict[tuple[Step, int, str], tuple[Step, Problem]] = {}
        violated = [limit for limit in self._by_verdict() if self._is_drawn(model, limit.name)]
        for is_ordinary in (False, True):
            for limit in violated:
                origin = claims.most_ordinary(model.limits[limit.name]) if is_ordinary else None
                if len(chosen) < MOST_DRAWN and (found := self.folder.worst_finding(model, limit.name, origin)):
                    step, finding = found
                    chosen[step, finding.test, limit.name] = step, _problem(finding, limit.name)
        return sorted(chosen.values(), key=lambda pair: [each.name for each in violated].index(pair[1].limit.name))

    def _is_drawn(self, model: ModelVerdicts, limit: str) -> bool:
        return not self.is_withheld and limit in model.limits and model.limits[limit].verdict == "violated"

    def _tables(self, step: Step, run: SearchRun, result: JobSummary) -> Iterable[Block]:
        model, is_search = self.folder.judged if step.is_of_fixed else self.folder.original, step.job == "run"
        if step.job == "scan":
            yield from (Line(b.title, b.rest) for b in run.describe() if isinstance(b, Headline))
            yield overview.limits_table(result, needs_proof=False)
        elif step.job == "estimate":
            table = wording.probabilities(run.summary.model_copy(update={"limits": model.limits}))
            yield from [Grid(table[0], table[1:])] if table else []
            yield from map(Line, run.summary.assumptions)
        elif step.job == "prove":
            rows = [
                [n, wording.verdict(e, True), wording.proven(e), wording.grounds(e)] for n, e in result.limits.items()
            ]
            yield Grid(["Limit", "Verdict", "Proven", "By"], rows)
        else:
            yield overview.limits_table(result, needs_proof=False)
            yield from overview.by_origin(run.summary) if result.violated else ()
            yield from (Line(each.strength.sentence) for each in model.limits.values() if each.strength and is_search)
            if old := run.summary.baseline:
                yield Line(f"The findings of the original's search, run again on this model: {old}.")
        yield from map(Caution, wording.doubts(result))


def finding_id(step: Step, problem: Problem) -> str:
    return f"finding-{step.name}-{problem.lead.test}-{problem.lead.limits.all.index(problem.limit)}"


def _problem(finding: Finding, name: str) -> Problem:
    limits, results = finding.limits, finding.results
    limit, site = next(each for each in limits.all if each.name == name), results.worst(0, name)
    return Problem(limit, [finding], results.violated[0, limits.columns[name]].nonzero()[0], site.undefined, 0.0)


def _html(blocks: Iterable[Block]) -> Markup:
    return page.from_blocks("", "", blocks).body


def _scoped(prefix: str, html: Markup) -> Markup:
    """Make the ids in a step's figures its own. Users' text has its quotes escaped, so none of it can match."""
    return Markup(re.sub(r'( id="| href="#)', rf"\1{prefix}-", str(html)))
