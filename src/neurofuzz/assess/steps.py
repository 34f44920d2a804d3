"""The steps of an assessment, and steps.json, which records what became of each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from neurofuzz import files
from neurofuzz.errors import InputError, brief

ORIGINAL, JOURNAL = "original", "steps.json"
Outcome = Literal["done", "not_needed", "skipped", "failed"]


@dataclass(frozen=True)
class Step:
    """One job of the registry, run in the folder `name`."""

    name: str
    job: str
    title: str
    weight: float  # its share of the time that is left, among the steps to come
    is_of_fixed: bool = False


# The limiter and its proof take as long as they take, so they come before the steps that share the rest of the time.
SCAN, PROOF, LIMITER, FIXED_PROOF, SEARCH, ESTIMATE, FIXED_SEARCH, FIXED_SCAN, FIXED_ESTIMATE = STEPS = (
    Step("recordings", "scan", "the scan of the recordings", 5),
    Step("proof", "prove", "the proof", 1.5),
    Step("fixed", "limit", "the limiter", 1, True),
    Step("fixed-proof", "prove", "the proof of the fixed model", 1, True),
    Step("search", "run", "the search", 5),
    Step("estimate", "estimate", "the estimate", 2),
    Step("fixed-search", "run", "the search of the fixed model", 3, True),
    Step("fixed-recordings", "scan", "the scan of the recordings with the fixed model", 3, True),
    Step("fixed-estimate", "estimate", "the estimate for the fixed model", 1, True),
)


def planned(has_data: bool, fix: bool) -> list[Step]:
    """List the steps that these options ask for, in order."""
    return [step for step in STEPS if (has_data or step.job != "scan") and (fix or not step.is_of_fixed)]


class StepRecord(BaseModel):
    """What became of one step. Its results are in its own folder."""

    outcome: Outcome
    reason: str = ""  # for any outcome but "done"
    seconds: float = 0.0  # on the clock, with its start-up


class FirstCheck(BaseModel):
    """The dry run on ordinary inputs, by which a reader can see that the units are right."""

    inputs: str = ""
    signals: dict[str, list[str]] = {}  # lowest, median and highest, each with its unit
    seconds: float = 0.0


class Journal(BaseModel):
    """steps.json. With the steps' own folders, it is all that the summary and the document are made from."""

    target: str = ""
    not_copied: str = ""  # why the folder holds no copy of the model
    check: FirstCheck | None = None
    steps: dict[str, StepRecord] = {}

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in (self.check, *self.steps.values()) if each)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Raises InputError if the file is damaged. Without one, no step has been taken."""
        try:
            return cls.model_validate_json((folder / JOURNAL).read_bytes()) if (folder / JOURNAL).exists() else cls()
        except ValidationError as error:
            raise InputError(f"{folder / JOURNAL} is damaged ({brief(error)}). Restore it from a copy.") from error

    def write(self, folder: Path) -> None:
        files.write_text(folder / JOURNAL, self.model_dump_json(indent=2) + "\n")
