"""What a job tells its listeners. They only listen: nothing that they do changes a run."""

from collections.abc import Callable
from dataclasses import dataclass

from neurofuzz.limits.sites import SiteValue
from neurofuzz.space.batch import Batch
from neurofuzz.store.manifest import Settings
from neurofuzz.store.summary import JobSummary
from neurofuzz.target.results import Results


@dataclass(frozen=True)
class Started:
    """A search or a proof began or resumed. One job may send this several times."""

    name: str  # of the target
    settings: Settings
    tests: int  # already spent, if this is a resumed run
    job: str = "run"
    activity: str = ""  # such as "Proving retina"


@dataclass(frozen=True)
class Tested:
    """A batch was tested. `tests`, `seconds` and `sites` are running totals; `sites` counts those that are saved."""

    batch: Batch
    results: Results
    tests: int
    seconds: float
    sites: int
    remark: str = ""  # on how a proof or an estimate is getting on
    share: float = 0.0  # that is done, where no budget says it


@dataclass(frozen=True)
class Found:
    """A limit's first confirmed violation."""

    test: int
    worst: SiteValue


@dataclass(frozen=True)
class Progressed:
    """The share that is done of work that sends no Tested events."""

    share: float  # that is done, from 0 to 1
    status: str
    is_milestone: bool = False  # worth a line of its own in a log


@dataclass(frozen=True)
class Message:
    """A line for the user."""

    text: str
    is_warning: bool = False
    is_violation: bool = False  # it tells of a confirmed and saved result that fails the job


@dataclass(frozen=True)
class Ended:
    """The job's verdict is final. Minimising and the report come after it."""

    summary: JobSummary


Event = Started | Tested | Found | Progressed | Message | Ended
Listener = Callable[[Event], object]


def ignore(_: Event) -> None:
    """The listener of a caller that gives none."""
