"""summary.json: the verdicts of a run."""

from typing import Literal

from pydantic import BaseModel, computed_field

from neurofuzz.limits.sites import SiteValue

NOTHING_FOUND, VIOLATION, BAD_INPUT, NO_VERDICT = range(4)
Verdict = Literal["violated", "not_found", "proved", "not_checked"]
Status = Literal["running", "interrupted", "failed", "finished"]


class Proof(BaseModel):
    """What no input can pass. Where the limit is not proved, the truth lies between this and the worst found."""

    ratio: float | None = None
    at_most: float | None = None  # the value, in `unit`, of a limit with an upper bound
    at_least: float | None = None  # or with a lower one
    margin: float | None = None  # the least that any input leaves; negative where one may be past the bound
    unit: str = ""
    sites: int = 0  # those that are proved
    method: str = ""
    obstacle: str = ""  # why there is no bound


class Range(BaseModel):
    """With a 95% interval."""

    estimate: float
    low: float
    high: float


class Probability(Range):
    """Where no violation was met, `estimate` is the upper bound."""

    method: Literal["sampling", "splitting", "upper bound"]
    hits: int  # among the independent samples
    samples: int
    per_hour: Range | None = None


class LimitSummary(BaseModel):
    verdict: Verdict
    worst: float | None = None
    sites: int = 0
    total_sites: int = 1
    undefined_sites: int = 0  # those among `sites` that only a NaN or an infinity broke
    violating: int = 0
    first_violation: int | None = None
    text: str = ""
    worst_site: SiteValue | None = None
    worst_finding: int | None = None
    worst_origin: str | None = None
    worst_by_origin: dict[str, float | None] = {}
    violated_by: list[str] = []
    first_layer: str | None = None  # for `finite`: where its worst finding first has a NaN or an infinity
    proof: Proof | None = None
    probability: Probability | None = None


class Counts(BaseModel):
    """The baseline's findings by what became of them, and this run's findings at sites that they don't break."""

    fixed: int
    remaining: int
    unchecked: int
    new: int
    new_sites: int  # violated now, and not in the baseline

    def __str__(self) -> str:
        unchecked = f", {self.unchecked:,} unchecked" if self.unchecked else ""
        spread = f"; sites newly violated: {self.new_sites:,}" if self.new_sites else ""
        return f"{self.fixed:,} fixed, {self.remaining:,} remaining, {self.new:,} new{unchecked}{spread}"


class SignalLevel(BaseModel):
    """A signal's mean magnitude on ordinary inputs, in the baseline and now."""

    before: float
    now: float
    unit: str
    inputs: int
    silent_inputs: int
    went_silent: bool


class BaselineSummary(Counts):
    run: str
    limits: dict[str, Counts]
    signals: dict[str, SignalLevel]
    reasons: list[str] = []  # why findings are unchecked

    @computed_field  # type: ignore[prop-decorator]
    @property
    def went_silent(self) -> bool:
        return any(level.went_silent for level in self.signals.values())


class Summary(BaseModel):
    format: int = 1
    job: str = "run"
    target: str
    strategy: str
    status: Status
    tests: int = 0
    seconds: float = 0.0
    violating: int = 0
    sites: int = 0
    borderline: int = 0
    findings: int = 0
    confirmations: int = 0
    coverage: float | None = None
    limits: dict[str, LimitSummary] = {}
    worst_by_origin: dict[str, float | None] = {}
    baseline: BaselineSummary | None = None
    probability: Probability | None = None  # of any violation
    assumptions: list[str] = []  # that the probabilities rest on
    doubts: list[str] = []  # why finding nothing would mean nothing
    notes: list[str] = []

    @property
    def violated(self) -> bool:
        return any(limit.verdict == "violated" for limit in self.limits.values())

    @property
    def outcome(self) -> int:
        """What the run shows of the limits. A proof that is left open shows nothing."""
        if self.violated:
            return VIOLATION
        verdicts = {limit.verdict for limit in self.limits.values()}
        is_clear = self.status == "finished" and verdicts and "not_checked" not in verdicts and not self.doubts
        return NOTHING_FOUND if is_clear and (self.job != "prove" or verdicts == {"proved"}) else NO_VERDICT

    @computed_field  # type: ignore[prop-decorator]
    @property
    def exit_code(self) -> int:
        """An estimate is expected to meet violations, so they don't fail it."""
        if self.job == "estimate":
            return NOTHING_FOUND if self.status == "finished" and not self.doubts else NO_VERDICT
        return self.outcome
