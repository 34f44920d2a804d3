"""An assessment's folder, read back. Its summary is computed from the steps' own, and from nothing else."""

from functools import cached_property
from pathlib import Path

from neurofuzz.assess import seal, steps
from neurofuzz.assess.merging import ModelVerdicts
from neurofuzz.assess.steps import LIMITER, STEPS, Journal, Step
from neurofuzz.assess.summary import AssessmentSummary
from neurofuzz.errors import InputError
from neurofuzz.jobs import registry
from neurofuzz.jobs.run import Run
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.limiter.result import SEARCH as LIMITER_SEARCH
from neurofuzz.limiter.result import LimiterSummary
from neurofuzz.space.batch import Origin
from neurofuzz.store.anonymity import anonymised
from neurofuzz.store.directory import MANIFEST, RunDirectory
from neurofuzz.store.evidence import Finding
from neurofuzz.store.manifest import Manifest
from neurofuzz.store.summary import JobSummary, Status


class AssessmentFolder:
    """Reads each part on first use, and keeps it."""

    def __init__(self, path: Path) -> None:
        self.path, directory = path, RunDirectory(path)
        self.manifest, self.journal = directory.job_manifest(), Journal.read(path)
        self.is_anonymised = directory.is_anonymised
        self.asks_for_fix = bool(self.manifest.options.get("fix"))
        self.planned = steps.planned(bool(self.manifest.options.get("data")), self.asks_for_fix)
        self._runs: dict[Step, SearchRun] = {}

    @cached_property
    def results(self) -> dict[Step, JobSummary]:
        """The summary of each step that has one, whatever the journal says of it."""
        found = {step: self._summary_of(step) for step in STEPS if (self.path / step.name / MANIFEST).exists()}
        return {step: anonymised(each) if self.is_anonymised else each for step, each in found.items() if each}

    @cached_property
    def manifests(self) -> dict[Step, Manifest]:
        """The manifest of each step's search."""
        return {step: RunDirectory(self.path / search_folder(step)).manifest() for step in self.results}

    @cached_property
    def original(self) -> ModelVerdicts:
        return ModelVerdicts({step: each for step, each in self.results.items() if not step.is_of_fixed})

    @cached_property
    def fixed(self) -> ModelVerdicts | None:
        """The verdicts on the fixed model, if one was written."""
        own = {step: each for step, each in self.results.items() if step.is_of_fixed}
        return ModelVerdicts(own) if LIMITER in own else None

    @property
    def judged(self) -> ModelVerdicts:
        """The verdicts that decide the exit code."""
        return self.fixed or self.original

    @property
    def limiter(self) -> LimiterSummary | None:
        return found if isinstance(found := self.results.get(LIMITER), LimiterSummary) else None

    def manifest_of(self, model: ModelVerdicts) -> Manifest | None:
        """Return the manifest of any step of this model. They all describe the same target."""
        return next((self.manifests[step] for step in model.results), None)

    def run(self, step: Step) -> SearchRun:
        """Open a step's findings. Its commands name it as it is seen from the assessment's folder."""
        if step not in self._runs:
            self._runs[step] = SearchRun(self.path / search_folder(step))
            self._runs[step].shown_as = search_folder(step)
        return self._runs[step]

    def summary(self, status: Status) -> AssessmentSummary:
        judged, limits = self.judged, self.judged.limits
        search = judged.of_job("run")
        return AssessmentSummary(
            target=self.journal.target,
            status=status,
            tests=sum(each.tests for each in judged.results.values()),
            seconds=round(self.journal.seconds, 1),
            violating=sum(each.violating for each in judged.results.values()),
            sites=max((each.sites for each in judged.results.values()), default=0),
            limits=limits,
            patients=judged.patients,
            probability=judged.probability,
            strength=search.strength if search and any(each.strength for each in limits.values()) else "",
            doubts=self.doubts() if status == "finished" else [],
            fixed=bool(self.fixed),
            before=self.original.limits if self.asks_for_fix else None,
            patients_before=self.original.patients if self.asks_for_fix else None,
            steps=self.journal.steps,
            fingerprint=seal.fingerprint(self.path) if status == "finished" else "",
        )

    def doubts(self) -> list[str]:
        """Say why the judged model can't pass, even if it has no violation."""
        doubts = self.judged.doubts()
        if self.asks_for_fix and not self.fixed:
            doubts.append(f"No fixed model was written. {self._reason(LIMITER)}".strip())
        return [*doubts, *self.doubts_of_steps(bool(self.fixed)), *self._mismatches()]

    def doubts_of_steps(self, is_of_fixed: bool) -> list[str]:
        """Name one model's steps that failed or are missing. Only a proof of every limit can stand in for a scan."""
        doubts, model = [], self.judged if is_of_fixed else self.original
        for step in (step for step in self.planned if step.is_of_fixed == is_of_fixed):
            outcome = self.journal.steps[step.name].outcome if step.name in self.journal.steps else None
            is_excused = outcome in ("not_needed", "skipped") and (step.job != "scan" or model.is_proved)
            if step not in self.results and not is_excused:
                doubts.append(f"{step.title.capitalize()} was not completed. {self._reason(step)}".strip())
        return doubts

    def worst_finding(self, model: ModelVerdicts, limit: str, origin: Origin | None) -> tuple[Step, Finding] | None:
        """Return the finding that breaks a limit most, among those of one origin or of any, and its step."""
        found = [
            (step, finding)
            for step, summary in model.results.items()
            if summary.limits and summary.limits[limit].verdict == "violated"
            for finding in self.run(step).findings
            if origin in (None, finding.origin) and _score(finding, limit) > 1
        ]
        return max(found, key=lambda pair: _score(pair[1], limit), default=None)

    def _reason(self, step: Step) -> str:
        return self.journal.steps[step.name].reason if step.name in self.journal.steps else ""

    def _mismatches(self) -> list[str]:
        """The steps of one model must have tested the same target, and a fix must keep the original's limits."""
        found = []
        for model in filter(None, (self.original, self.fixed)):
            tested = [(self.manifests[step].hashes, self.manifests[step].target) for step in model.results]
            if any(each != tested[0] for each in tested):
                found.append("The model, its seeds or its target file changed between the steps. Assess it again.")
        if self.fixed and (old := self.manifest_of(self.original)) and (new := self.manifest_of(self.fixed)):
            found += [f"The fixed model's target has other {part} than the original's." for part in _changes(old, new)]
            lost = [
                n
                for n, each in self.original.limits.items()
                if each.verdict == "violated" and n not in self.fixed.limits
            ]
            found += [f"The original breaks {name}, which the fix does not cover." for name in lost]
        return found

    def _summary_of(self, step: Step) -> JobSummary | None:
        directory = RunDirectory(self.path / step.name)
        if (job := directory.job_manifest().job) != step.job:
            raise InputError(f"{directory.path} holds a `neurofuzz {job}` run, not {step.title}. Restore it.")
        if step is LIMITER:
            return Run(directory.path).summary
        return directory.summary(registry.job_type(job).run_type.summary_type)


def search_folder(step: Step) -> Path:
    """Return the folder that holds a step's findings, from the assessment's."""
    return Path(step.name, LIMITER_SEARCH) if step is LIMITER else Path(step.name)


def _score(finding: Finding, limit: str) -> float:
    return float(finding.outline.limit_scores[list(finding.limits.columns).index(limit)])


def _changes(old: Manifest, new: Manifest) -> list[str]:
    before, after = old.spec, new.spec
    extents = {"shape", "range", "low", "high", "value", "within", "natural", "boxes", "levels", "columns", "unit"}
    shared = [name for name in before.inputs if name in after.inputs]
    parts: dict[str, list[object]] = {
        "limits": [each.limits for each in (before, after)],
        "signals": [each.signals for each in (before, after)],
        "electrodes": [each.device for each in (before, after)],
        "inputs": [[each.inputs[name].model_dump(include=extents) for name in shared] for each in (before, after)],
        "seeds or patients": [
            [each.hashes["seeds"][name] for name in old.hashes["seeds"] if name in new.hashes["seeds"]]
            for each in (old, new)
        ],
    }
    return [name for name, (first, second) in parts.items() if first != second]
