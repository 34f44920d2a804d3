"""`verify`: checks an assessment again, wherever its folder now is. It writes nothing into the folder."""

import base64
import html
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from neurofuzz.assess import claims, rechecking, seal
from neurofuzz.assess import trust as trusting
from neurofuzz.assess.folder import AssessmentFolder, search_folder
from neurofuzz.assess.merging import ModelVerdicts
from neurofuzz.assess.run import AssessmentRun
from neurofuzz.assess.steps import JOURNAL, LIMITER, ORIGINAL
from neurofuzz.engine.events import Listener, Message, ignore
from neurofuzz.engine.targets import with_patient
from neurofuzz.errors import InputError, NeurofuzzError, brief, option
from neurofuzz.jobs.job import open_target
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.registry import OWN_FILES
from neurofuzz.remedy_files.writing import TARGET
from neurofuzz.report import patients
from neurofuzz.report.blocks import Block, Caution, Grid, Headline, Line
from neurofuzz.report.wording import counted
from neurofuzz.store.directory import JUNIT, MANIFEST, MARKDOWN, PATIENTS_TABLE, REPORT, SUMMARY, TABLE, RunDirectory
from neurofuzz.store.manifest import Manifest, library_versions
from neurofuzz.store.summary import NO_VERDICT, NOTHING_FOUND
from neurofuzz.target import loading
from neurofuzz.target.target import Target

CANNOT_DETECT = (
    "This can't detect someone who redid the whole assessment with another model, limits or budget: compare the "
    "fingerprint with one that reached you by another way. Nor can it show an absence of findings. What a search or a "
    "scan did not find, the counts, the loose bounds, the gains and the limiter's cost are checked only by hashes."
)
_MOST_LISTED = 6
_STEP_REPORTS = (REPORT, JUNIT, MARKDOWN, TABLE, PATIENTS_TABLE)
_PICTURE = re.compile(r"data:image/png;base64,([A-Za-z0-9+/=]+)")


@dataclass
class Verification:
    """What `verify` found. Each table is by the name of a check.

    Attributes:
        checks: What each check covered.
        differences: What does not hold, or could not be checked.
        notes: What the user should know, though it fails nothing.
        fingerprint: The SHA-256 of the list of hashes, as it is now.
        verdict: The assessment's own verdict, computed again.
    """

    checks: dict[str, str] = field(default_factory=dict)
    differences: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    fingerprint: str = ""
    verdict: str = ""

    @property
    def holds(self) -> bool:
        """Whether every check was made, and found no difference. A record of violations can hold, too."""
        return bool(self.checks) and not any(self.differences.values())

    @property
    def exit_code(self) -> int:
        return NOTHING_FOUND if self.holds else NO_VERDICT

    def describe(self) -> Iterator[Block]:
        outcomes = {
            name: ("FAILS", "bold red") if self.differences[name] else ("holds", "green") for name in self.checks
        }
        yield Grid(["Check", "Of", "Result"], [[name, self.checks[name], outcomes[name]] for name in self.checks])
        for name, found in self.differences.items():
            yield from (Caution(f"{name}: {text}") for text in found[:_MOST_LISTED])
            yield from [Caution(f"{name}: and {len(found) - _MOST_LISTED:,} more.")] * (len(found) > _MOST_LISTED)
        yield from map(Line, self.notes)
        if not self.holds:
            yield Headline("Not verified", ". Don't rely on this assessment as it stands.", "not_checked")
            return
        yield Headline("Verified", ": the document says what its evidence shows.", "not_found")
        yield from (Line(self.verdict), Line(f"Fingerprint: {self.fingerprint}"), Line(CANNOT_DETECT))


def verify(
    path: Location, *, trust: bool = False, target: Target | Location | None = None, listener: Listener = ignore
) -> Verification:
    """Check an assessment's hashes, run its findings again, redo its proofs, and make its summary and document anew.

    Args:
        path: The assessment's folder.
        trust: Allow a model that is code, or that may hold code, to be run. Without it, such a folder is not verified.
        target: Stands in for the original target, if the folder holds no copy of it.
        listener: A function that is given a `Message` as each check begins.

    Raises:
        InputError: The folder holds no assessment.
    """
    path = Path(path).absolute()
    if not any((path / name).exists() for name in (JOURNAL, seal.SUMS, ORIGINAL)):
        held = f"a `neurofuzz {RunDirectory(path).job_manifest().job}` run" if (path / MANIFEST).exists() else "no run"
        raise InputError(f"{path} holds {held}. Name a folder that `neurofuzz assess` wrote.")
    return _Verifier(path, trust, None if target is None else open_target(target), listener).result()


class _Verifier:
    """Each check yields differences. One that raises has failed, since the folder may be damaged in any way."""

    def __init__(self, path: Path, trust: bool, given: Target | None, listener: Listener) -> None:
        self.path, self.trust, self.given, self.listener = path, trust, given, listener
        self.found = Verification(fingerprint=seal.fingerprint(path))
        self.targets: dict[int, Target] = {}

    def result(self) -> Verification:
        is_intact = self._check("Hashes", self._hashes)
        if not self._check("Trust", self._permission):
            return self.found
        del self.found.checks["Trust"], self.found.differences["Trust"]
        self._check("Verdicts", self._verdicts)
        self._check("Document", self._document)
        checks: dict[str, Callable[[ModelVerdicts], Iterable[str]]]
        checks = {"Targets": self._load, "Findings": self._findings, "Proofs": self._proofs}
        checks |= {"Estimates": self._estimate} if any(model.probability for model in self._models) else {}
        for name, check in checks.items():
            if is_intact or name in ("Targets", "Findings"):
                self._check(name, partial(self._for_each_model, name, check))
        self.found.notes += ["The proofs were not redone, since the files have changed."] * (not is_intact)
        return self.found

    def _check(self, name: str, check: Callable[[], Iterable[str]]) -> bool:
        self.listener(Message(f"Checking: {name.lower()}"))
        self.found.checks[name], self.found.differences[name] = "", []
        try:
            self.found.differences[name].extend(check())
        except Exception as error:
            reason = str(error) if isinstance(error, NeurofuzzError) else brief(error)
            self.found.differences[name].append(f"it can't be checked: {reason}")
        return not self.found.differences[name]

    def _hashes(self) -> Iterator[str]:
        yield from seal.differences(self.path)
        if self.found.fingerprint:
            self.found.checks["Hashes"] = counted(len(seal.listed(self.path)), "file")
            extra = seal.unlisted(self.path)
            # `neurofuzz report` may have written a step's own report since. Nothing reads those.
            if reports := [name for name in extra if name.rpartition("/")[2] in _STEP_REPORTS]:
                self.found.notes.append(f"Added since, and so not checked: {claims.listed(reports)}.")
            yield from (f"{name} is not in {seal.SUMS}." for name in extra if name not in reports)

    def _permission(self) -> Iterator[str]:
        """Even drawing a finding may run a simulation that its target names, so this comes before the document."""
        self.folder = AssessmentFolder(self.path)
        self._models = [model for model in (self.folder.original, self.folder.fixed) if model]
        self.found.checks["Trust"] = "whether the models may be run"
        if self.trust:
            return
        keys = [trusting.code_in(manifest.spec.as_written()) for manifest in self.folder.manifests.values()]
        files = [self._file_of(model) for model in self._models]
        reasons = [trusting.reason_to_ask(file, self.path) for file in files if file.is_file()]
        reasons += [f"its {key} can run code" for key in keys if key]
        if reason := next(filter(None, reasons), ""):
            yield f"Nothing was run, because {reason}. If you trust whoever made this folder, add {option('trust')}."

    def _verdicts(self) -> Iterator[str]:
        folder = self.folder
        self.found.checks["Verdicts"] = f"the summary, and those of {counted(len(folder.results), 'step')}"
        for step, summary in folder.results.items():
            run = folder.run(step)
            yield from (f"in {step.name}, {text}" for text in rechecking.verdicts(run))
            yield from self._same_json(search_folder(step) / SUMMARY, run.summary.model_dump(mode="json"))
            if step is LIMITER and folder.limiter:
                for name in (SUMMARY, OWN_FILES[step.job]):
                    yield from self._same_json(Path(step.name, name), summary.model_dump(mode="json"))
                if folder.limiter.search != run.summary:
                    yield f"{step.name}/{SUMMARY} does not give the results of its own search."
        if unfinished := [step.title for step in folder.planned if step.name not in folder.journal.steps]:
            yield f"the assessment has not finished {claims.listed(unfinished)}."
        keys = folder.summary("finished").model_dump(mode="json")
        yield from self._same_json(Path(SUMMARY), keys)
        if where := _first_difference(AssessmentRun(self.path).summary.model_dump(mode="json"), keys):
            yield f"run.sqlite: {where}."

    def _same_json(self, name: Path, computed: Any) -> Iterator[str]:
        if where := _first_difference(json.loads((self.path / name).read_bytes()), computed):
            yield f"{name.as_posix()}: {where}."

    def _document(self) -> Iterator[str]:
        self.found.checks["Document"] = f"{REPORT}, made again from the evidence"
        run = AssessmentRun(self.path, summary=self.folder.summary("finished"))
        run.folder = self.folder
        self.found.verdict = " ".join(each.title + each.rest for each in claims.headlines(self.folder, run.summary))
        if run.summary.patients and self._text(PATIENTS_TABLE) != _lines(patients.spreadsheet(run.summary)):
            yield f"{PATIENTS_TABLE} is not what the evidence gives."
        if problem := _page_difference(self._text(REPORT), _lines(run.page())):
            yield f"{REPORT} {problem}."
            if (made := self.folder.manifest.versions.get("neurofuzz")) != library_versions()["neurofuzz"]:
                self.found.notes.append(f"It was written by neurofuzz {made}, whose wording may differ. Install that.")

    def _text(self, name: str) -> str:
        return _lines((self.path / name).read_bytes().decode(errors="replace"))

    def _for_each_model(self, name: str, check: Callable[[ModelVerdicts], Iterable[str]]) -> Iterator[str]:
        for model in (model for model in self._models if model.results):
            which = "the fixed model" if model is self.folder.fixed else "the original"
            if name == "Targets" or id(model) in self.targets:
                yield from (f"for {which}, {text}" for text in check(model))
            else:
                yield f"{which} could not be loaded, so this was not checked."

    def _file_of(self, model: ModelVerdicts) -> Path:
        return self.path / (LIMITER.name if model is self.folder.fixed else ORIGINAL) / TARGET

    def _load(self, model: ModelVerdicts) -> Iterator[str]:
        self.found.checks["Targets"] = "each step's model, seeds and limits"
        if self.folder.journal.not_copied and model is self.folder.original:
            if self.given is None:
                yield f"the folder has no copy, because {self.folder.journal.not_copied}. Give {option('target')}."
                return
            target = with_patient(self.given, self.folder.manifest.options.get("patient"))
        else:
            try:
                target = loading.load(self._file_of(model))
            except InputError as error:
                yield str(error)
                return
        self.targets[id(model)] = target
        for step in model.results:
            if change := _change_in(self.folder.manifests[step], target):
                yield f"{step.title} was not of this target: {change}."

    def _findings(self, model: ModelVerdicts) -> Iterator[str]:
        runs = [self.folder.run(step) for step in self.folder.results]
        findings, stored = (sum(len(getattr(run, key)) for run in runs) for key in ("findings", "records"))
        self.found.checks["Findings"] = (
            f"{counted(findings, 'finding')} and {stored - findings:,} near misses, run again"
        )
        for step in model.results:
            found = rechecking.stored_inputs(self.folder.run(step), self.targets[id(model)])
            yield from (f"in {step.name}, {text}" for text in found)

    def _proofs(self, model: ModelVerdicts) -> Iterator[str]:
        count = sum(limit.verdict == "proved" for each in self._models for limit in each.limits.values())
        self.found.checks["Proofs"] = f"{counted(count, 'proved limit')}, proved again"
        return rechecking.proofs(model, self.targets[id(model)], self._seed, self.found.notes)

    def _estimate(self, model: ModelVerdicts) -> Iterable[str]:
        self.found.checks["Estimates"] = "against a fresh, smaller sample"
        stated = model.of_job("estimate")
        return rechecking.estimate(stated, self.targets[id(model)], self._seed) if stated and model.probability else ()

    @property
    def _seed(self) -> int:
        return int(self.folder.manifest.options.get("seed", 0))


def _change_in(manifest: Manifest, target: Target) -> str:
    """As `Manifest.change_in`, but it names the key, and allows for another machine's rounding."""
    now = Manifest.of(target, manifest.settings)
    for part, hashes in now.hashes.items():
        if hashes != manifest.hashes.get(part):
            return f"the hash of the {part} differs"
    return _first_difference(now.target, manifest.target, "the step had") or ""


def _first_difference(stored: Any, computed: Any, other: str = "the evidence gives", place: str = "") -> str:
    """Say where two JSON values first differ, or return "" if they don't."""
    if isinstance(stored, dict) and isinstance(computed, dict):
        places = ((key, f"{place}.{key}".lstrip(".")) for key in computed | stored)
        found = (_first_difference(stored.get(key), computed.get(key), other, own) for key, own in places)
        return next(filter(None, found), "")
    return "" if stored == computed else f"{place} is {stored!r:.80}, but {other} {computed!r:.80}"


def _page_difference(stored: str, computed: str) -> str:
    """Pictures are compared by their pixels, since another machine may compress them otherwise."""
    old, new = (_PICTURE.sub("", each) for each in (stored, computed))
    if old != new:
        words = [html.unescape(re.sub(r"<[^>]*>", " ", each)).split() for each in (old, new)]
        same = next((n for n, (a, b) in enumerate(zip(*words, strict=False)) if a != b), min(map(len, words)))
        said, shown = (" ".join(each[max(same - 4, 0) : same + 8]) for each in words)
        return (
            f'says "{said}", but the evidence gives "{shown}"' if said != shown else "has other markup than it should"
        )
    for number, pair in enumerate(zip(_PICTURE.findall(stored), _PICTURE.findall(computed), strict=False), 1):
        if pair[0] != pair[1]:
            first, second = (
                np.asarray(Image.open(io.BytesIO(base64.b64decode(x)), formats=["PNG"]), int) for x in pair
            )
            if first.shape != second.shape or abs(first - second).max() > 1:
                return f"has another picture {number} than the evidence gives"
    return "" if _PICTURE.sub("#", stored) == _PICTURE.sub("#", computed) else "has a picture out of its place"


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n")
