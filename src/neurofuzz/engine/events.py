"""What a search tells its listeners. They only listen: nothing that they do changes a run."""

from collections.abc import Callable
from dataclasses import dataclass

from neurofuzz.limits.sites import SiteValue
from neurofuzz.space.batch import Batch
from neurofuzz.store.manifest import Settings
from neurofuzz.store.summary import Summary
from neurofuzz.target.target import Results


@dataclass(frozen=True)
class Started:
    name: str
    settings: Settings
    tests: int  # already spent, if this is a resumed run
    job: str = "run"


@dataclass(frozen=True)
class Tested:
    """One batch was screened. `tests` and `seconds` include it; `sites` are those confirmed and saved."""

    batch: Batch
    results: Results
    tests: int
    seconds: float
    sites: int
    remark: str = ""  # on how a proof or an estimate is getting on


@dataclass(frozen=True)
class Found:
    """A limit's first confirmed violation."""

    test: int
    worst: SiteValue


@dataclass(frozen=True)
class Ended:
    """The verdict is final. Minimising and the report come after it."""

    summary: Summary


Event = Started | Tested | Found | Ended
Listener = Callable[[Event], None]
