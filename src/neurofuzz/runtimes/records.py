"""manifest.json and summary.json of a hunt."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, computed_field

from neurofuzz.files.validation import Section
from neurofuzz.runtimes.oracle import RunOutcome
from neurofuzz.runtimes.pool import PoolSpec
from neurofuzz.runtimes.signatures import Signature
from neurofuzz.store.manifest import JobManifest
from neurofuzz.store.summary import JobSummary

FOLDER = "disagreements"


class HuntSettings(Section):
    """A hunt's budget, seed and generator. With the runtimes, they decide every model."""

    models: Annotated[int, Field(gt=0, le=10_000_000)]
    seed: Annotated[int, Field(ge=0)]
    generator: Literal["agent", "random"]
    timeout: Annotated[float, Field(gt=0, le=3600)]
    memory_mb: Annotated[int, Field(ge=64, le=1_000_000)]


class HuntManifest(JobManifest):
    """manifest.json of a hunt: its settings, and the runtimes that take part."""

    job: str = "runtimes"
    settings: HuntSettings
    runtimes: dict[str, str]  # their versions
    files: dict[str, str]  # of those that are the user's own
    hashes: dict[str, str]  # of those files
    missing: dict[str, str]  # why each can't be used
    source: str = ""  # the name of the user's model or target, if the hunt varies one
    source_hash: str = ""  # of that model and its inputs

    @property
    def lineup(self) -> PoolSpec:
        runtimes = tuple((name, self.files.get(name, "")) for name in self.runtimes)
        return PoolSpec(runtimes, self.settings.timeout, self.settings.memory_mb, self.runtimes)


class Disagreement(BaseModel):
    """One distinct fault, on the smallest model found for it."""

    number: int
    runtimes: list[str]  # those that showed it; the first is the one in its script
    outcome: RunOutcome
    operator: str  # the first that diverges
    nodes: list[str]
    detail: str
    agreeing: list[str]  # other engines that give what the reference does
    alike: list[str]  # other engines that give what this runtime does
    signature: Signature
    first_model: int
    sightings: int = 1
    is_dynamic: bool = False  # it shows only when the model leaves some sizes open
    holds_weights: bool = False  # of the user's model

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
    def second_opinion(self) -> str:
        """Say what the other runtimes make of this model."""
        alike = f" The same answer as this runtime's comes from {', '.join(self.alike)}." * bool(self.alike)
        if self.agreeing:
            return f"The reference is borne out by {', '.join(self.agreeing)}.{alike}"
        doubt = "The fault may be in our interpreter: check the specification" if alike else "Check the specification"
        return f"No other runtime bears the reference out.{alike} {doubt} before you report it."

    @property
    def subject(self) -> str:
        settings = f" with {', '.join(self.signature.settings)}" if self.signature.settings else ""
        nodes = f"{self.operator}{settings}" if len(self.nodes) == 1 else " > ".join(self.nodes)
        return nodes + " on dynamic shapes" * self.is_dynamic

    def __str__(self) -> str:
        return f"{self.runtimes[0]}, {self.subject}: {self.outcome}"


class HuntSummary(JobSummary):
    """summary.json of a hunt. A test is one generated model."""

    job: str = "runtimes"
    target: str = "Inference runtimes"
    generator: str = ""
    models: int = 0
    valid: int = 0
    nodes: int = 0  # in the valid models
    runtimes: list[str] = Field(default=[])
    missing: dict[str, str] = Field(default={})
    operators: list[str] = Field(default=[])
    outcomes: dict[str, dict[RunOutcome, int]] = Field(default={})  # models, by runtime
    tested: dict[str, list[str]] = Field(default={})  # the operators on which each runtime's answer was judged
    unrepeated: dict[str, int] = Field(default={})  # wrong answers that a runtime did not give again, by runtime
    whole: dict[str, RunOutcome] = Field(default={})  # how the user's own model fared, by runtime
    paths: dict[str, int] = Field(default={})  # how many kernels and rewrites the agent has seen each runtime use
    found: list[Disagreement] = Field(default=[])

    @computed_field  # type: ignore[prop-decorator]
    @property
    def disagreements(self) -> int:
        return len(self.found)

    @property
    def violated(self) -> bool:
        return bool(self.found)

    def judged(self, runtime: str) -> int:
        """Count the models on which this runtime agreed or disagreed."""
        counts = self.outcomes.get(runtime, {})
        return sum(count for outcome, count in counts.items() if outcome.is_fault or outcome is RunOutcome.AGREES)
