"""summary.json of an assessment."""

from pydantic import Field

from neurofuzz.assess.steps import StepRecord
from neurofuzz.store.summary import JobSummary, LimitSummary, PatientSummary, Probability


class AssessedLimit(LimitSummary):
    """One limit, over all the steps that tested one model."""

    step: str = ""  # the folder of the step that its verdict rests on, which holds `worst_finding` if it is violated


class AssessmentSummary(JobSummary):
    """summary.json of an assessment. If `fixed`, the keys that every job has are those of the fixed model.

    `tests` and `violating` add up that model's steps, and `seconds` is the whole assessment's.
    """

    job: str = "assess"
    limits: dict[str, AssessedLimit] = Field(default_factory=dict)  # type: ignore[assignment]
    probability: Probability | None = None  # of any violation
    fixed: bool = False  # a fixed model was written
    before: dict[str, AssessedLimit] | None = None  # the original's limits, if a fix was asked for
    patients_before: dict[str, PatientSummary] | None = None
    steps: dict[str, StepRecord] = Field(default_factory=dict)
    fingerprint: str = ""  # the SHA-256 of the list of the evidence's hashes

    def _clears_every_limit(self) -> bool:
        verdicts = {each.verdict for each in self.limits.values()}
        verdicts |= {each.verdict for each in (self.patients or {}).values()}
        return bool(self.limits) and verdicts <= {"proved", "not_found"}
