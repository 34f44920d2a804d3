"""summary.json: the verdicts of a run."""

from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field, model_validator

from neurofuzz.limits.sites import SiteValue

NOTHING_FOUND, VIOLATION, NO_VERDICT = 0, 1, 3  # exit codes
Verdict = Literal["violated", "not_found", "proved", "not_checked"]
PatientChange = Literal["worse", "better", "same", "new", "unknown"]
Guidance = Literal["gradients", "outputs", "none"]  # what steered a search towards a limit
Grounds = Literal["exhaustive", "capped", "converged", "margin"]  # on which a search supports a pass
Status = Literal["running", "interrupted", "failed", "finished"]
# The first summaries of format 1 left these keys to be inferred.
_IMPLIED_BY_JOB = {"prove": {"needs_proof": True}, "estimate": {"expects_violations": True}}


class ProvenBound(BaseModel):
    """A bound that no input can exceed. The true worst case lies between the worst found and this."""

    ratio: float | None = None
    at_most: float | None = None  # the value, in `unit`, of a limit with an upper bound
    at_least: float | None = None  # or with a lower one
    margin: float | None = None  # the least that any input leaves; negative where one may be past the bound
    unit: str = ""
    sites: int = 0  # those that are proved
    method: str = ""
    obstacle: str = ""  # why there is no bound
    for_any_encoder: bool = False  # the last steps of the graph keep the limit, whatever floats they are given
    for_any_length: bool = False  # of a sequence, if the model is run frame by frame
    unsafe_step: str = ""  # why a limiter in the model is not proved
    counterexample: dict[str, list[str]] = Field(default_factory=dict)  # inner values, flat, that show that


class Range(BaseModel):
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float


class Probability(Range):
    """How likely a violation is. Where none was met, `estimate` is the upper bound."""

    method: Literal["sampling", "splitting", "upper bound"]
    hits: int  # among the independent samples
    samples: int
    per: str = "input"  # what one draw is: an input, a frame, a sequence or an episode
    per_hour: Range | None = None


class SearchStrength(BaseModel):
    """How much it is worth that a search found no violation of a limit."""

    supports_pass: bool
    sentence: str
    grounds: Grounds | None = None
    guidance: Guidance | None = None
    plausible_worst: float | None = None  # allowing for what the search may have missed; 1 is the limit
    tests_to_settle: int | None = None  # a budget that would probably support a pass


class LimitSummary(BaseModel):
    """One limit's verdict, and the worst that was found for it."""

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
    proof: ProvenBound | None = None
    probability: Probability | None = None
    strength: SearchStrength | None = None  # of a search's "not_found"
    reads_patient: bool = False  # its value or bound comes from a patient's row


class PatientSummary(BaseModel):
    """One patient's verdict. The tables are by limit."""

    verdict: Verdict
    worst: dict[str, float | None] = {}
    gain: float | None = None  # the largest at which nothing found would violate: an upper bound on what is safe
    proved_gain: float | None = None  # one at which no input can violate
    gain_by_limit: dict[str, float | None] = {}
    beyond_gain: list[str] = []  # the violated limits that no lower gain mends, which leave `gain` null
    limits: dict[str, Verdict] = {}
    sites: dict[str, int] = {}
    electrodes: list[str] = []  # over a limit
    worst_finding: dict[str, int] = {}
    tests: int = 0
    strength: str = ""  # of their weakest "not_found"
    alias: str = ""  # stands for the id in what is shared
    probability: Probability | None = None  # of any violation
    change: PatientChange | None = None  # since the baseline
    worst_before: dict[str, float | None] = {}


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
    """How this run compares with an earlier one."""

    run: str
    limits: dict[str, Counts]
    signals: dict[str, SignalLevel]
    reasons: list[str] = []  # why findings are unchecked

    @computed_field  # type: ignore[prop-decorator]
    @property
    def went_silent(self) -> bool:
        return any(level.went_silent for level in self.signals.values())


class JobSummary(BaseModel):
    """The keys of summary.json that every job has. A job's subclass adds its own, and may judge otherwise."""

    format: int = 1
    job: str = "run"
    target: str = ""
    status: Status = "running"
    tests: int = 0
    seconds: float = 0.0
    violating: int = 0
    sites: int = 0
    limits: dict[str, LimitSummary] = {}
    patients: dict[str, PatientSummary] | None = None  # by id
    strength: str = ""  # of the weakest "not_found", in a sentence
    doubts: list[str] = []  # why finding nothing would mean nothing
    notes: list[str] = []

    @property
    def violated(self) -> bool:
        return any(limit.verdict == "violated" for limit in self.limits.values())

    @property
    def is_complete(self) -> bool:
        """Whether the job finished, with no doubt."""
        return self.status == "finished" and not self.doubts

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.is_complete and not self.violated and self._clears_every_limit()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def exit_code(self) -> int:
        return self._exit_code()

    def take_results_of(self, search: "Summary") -> None:
        """Copy the verdicts and counts of the search that checked this job's work."""
        for key in ("target", "status", "tests", "violating", "sites", "limits", "patients", "strength"):
            setattr(self, key, getattr(search, key))

    def _clears_every_limit(self) -> bool:
        return all(limit.verdict != "not_checked" for limit in self.limits.values())

    def _exit_code(self) -> int:
        return VIOLATION if self.violated else NOTHING_FOUND if self.passed else NO_VERDICT


class Summary(JobSummary):
    """summary.json of a search."""

    strategy: str = ""
    needs_proof: bool = False  # a limit that is not proved is left open, which is no pass
    expects_violations: bool = False  # they don't change the exit code
    too_weak: bool = False  # its only doubt is that the search was too weak to support a pass
    borderline: int = 0
    findings: int = 0
    confirmations: int = 0
    coverage: float | None = None
    worst_by_origin: dict[str, float | None] = {}
    baseline: BaselineSummary | None = None
    probability: Probability | None = None  # of any violation
    assumptions: list[str] = []  # that the probabilities rest on

    @model_validator(mode="before")
    @classmethod
    def _with_implied_keys(cls, keys: Any) -> Any:
        return _IMPLIED_BY_JOB.get(str(keys.get("job")), {}) | keys if isinstance(keys, dict) else keys

    @property
    def outcome(self) -> int:
        """What the run shows of the limits, as an exit code."""
        return super()._exit_code()

    def _clears_every_limit(self) -> bool:
        clear = ("proved",) if self.needs_proof else ("proved", "not_found")
        return bool(self.limits) and all(limit.verdict in clear for limit in self.limits.values())

    def _exit_code(self) -> int:
        if self.expects_violations:
            return NOTHING_FOUND if self.is_complete else NO_VERDICT
        return self.outcome
