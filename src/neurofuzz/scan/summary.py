"""What a scan adds to summary.json."""

from pydantic import BaseModel, Field

from neurofuzz.store.summary import Range, Summary


class Burst(BaseModel):
    """Consecutive violating frames of one recording. Its times are those of its first and last frame."""

    source: str
    first_frame: int
    last_frame: int
    start: float | None
    end: float | None
    worst: dict[str, float | None]  # of each limit that it breaks; None for NaN, or for a built-in limit

    @property
    def frames(self) -> int:
        return self.last_frame - self.first_frame + 1

    @property
    def severity(self) -> float:
        return max(1.0 if score is None else score for score in self.worst.values())


class RecordingSummary(BaseModel):
    """How much of one recording was scanned, and how much of that violates."""

    source: str
    frames: int = 0
    seconds: float | None = None
    violating: int = 0


class ScanSummary(Summary):
    """summary.json of a scan. `tests` and `violating` count frames."""

    recorded_seconds: float = 0.0  # of the recordings that have times
    recording_count: int = 0
    recordings: list[RecordingSummary] = Field(default_factory=list)  # the first few hundred
    burst_count: int = 0
    bursts: list[Burst] = Field(default_factory=list)  # the worst few hundred, in order. bursts.csv has them all
    bursts_per_hour: Range | None = None
    frames_per_hour: Range | None = None  # that violate
    carries_state: bool = False
