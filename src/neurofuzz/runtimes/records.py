"""manifest.json and summary.json of a hunt."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, computed_field

from neurofuzz.files.validation import Section
from neurofuzz.runtimes.judging import Outcome
from neurofuzz.runtimes.panel import Lineup
from neurofuzz.runtimes.signatures import Signature
from neurofuzz.store.manifest import FORMAT
from neurofuzz.store.summary import NO_VERDICT, NOTHING_FOUND, VIOLATION, Status

JOB, FOLDER = "runtimes", "disagreements"


class Settings(Section):
    """With the runtimes, this decides every model of a hunt."""

    models: Annotated[int, Field(gt=0, le=10_000_000)]
    seed: Annotated[int, Field(ge=0)]
    generator: Literal["agent", "random"]
    timeout: Annotated[float, Field(gt=0, le=3600)]
    memory_mb: Annotated[int, Field(ge=64, le=1_000_000)]


class Manifest(BaseModel):
    format: int = FORMAT
    job: str = JOB
    started: str
    settings: Settings
    runtimes: dict[str, str]  # their versions
    files: dict[str, str]  # of those that are the user's own
    hashes: dict[str, str]  # of those files
    missing: dict[str, str]  # why each can't be used
    versions: dict[str, str]

    @property
    def lineup(self) -> Lineup:
        runtimes = tuple((name, self.files.get(name, "")) for name in self.runtimes)
        return Lineup(runtimes, self.settings.timeout, self.settings.memory_mb, self.runtimes)


class Disagreement(BaseModel):
    """One distinct fault, on the smallest model found for it."""

    number: int
    runtimes: list[str]  # those that showed it; the first is the one in its script
    outcome: Outcome
    operator: str  # the first that diverges
    nodes: list[str]
    detail: str
    agreeing: list[str]  # other engines that give what the reference does
    alike: list[str]  # other engines that give what this runtime does
    signature: Signature
    first_model: int
    sightings: int = 1

    @computed_field  # type: ignore[prop-decorator]
    @property
    def folder(self) -> str:
        return f"{FOLDER}/{self.number:03}-{self.runtimes[0]}-{self.operator}"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def standing(self) -> Literal["confirmed", "unconfirmed", "reference outvoted"]:
        """Whether an independent runtime bears the reference out."""
        return "confirmed" if self.agreeing else "reference outvoted" if self.alike else "unconfirmed"

    @property
    def subject(self) -> str:
        settings = f" with {', '.join(self.signature.settings)}" if self.signature.settings else ""
        return f"{self.operator}{settings}" if len(self.nodes) == 1 else " > ".join(self.nodes)

    def __str__(self) -> str:
        return f"{self.runtimes[0]}, {self.subject}: {self.outcome}"


class Summary(BaseModel):
    format: int = 1
    status: Status = "running"
    generator: str
    models: int = 0
    valid: int = 0
    nodes: int = 0  # in the valid models
    seconds: float = 0.0
    runtimes: list[str]
    missing: dict[str, str] = {}
    operators: list[str] = []
    outcomes: dict[str, dict[Outcome, int]] = {}  # models, by runtime
    tested: dict[str, list[str]] = {}  # the operators on which each runtime's answer was judged
    found: list[Disagreement] = []
    doubts: list[str] = []  # why finding nothing would mean nothing

    @computed_field  # type: ignore[prop-decorator]
    @property
    def disagreements(self) -> int:
        return len(self.found)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def exit_code(self) -> int:
        if self.found:
            return VIOLATION
        return NOTHING_FOUND if self.status == "finished" and not self.doubts else NO_VERDICT

    def judged(self, runtime: str) -> int:
        counts = self.outcomes.get(runtime, {})
        return sum(count for outcome, count in counts.items() if outcome.is_fault or outcome is Outcome.AGREES)
