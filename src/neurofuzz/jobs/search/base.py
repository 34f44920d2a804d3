"""The life of any job that is one search of one target."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar

from neurofuzz.engine import session, targets
from neurofuzz.engine.search import Search
from neurofuzz.files.validation import validate
from neurofuzz.jobs.job import Job, Options, open_target
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.directory import MANIFEST
from neurofuzz.store.manifest import Settings
from neurofuzz.store.summary import Summary
from neurofuzz.target.target import Target

# The manifest of a search records these in a form of its own.
_RECORDED_APART = ("target", "property", "baseline", "overrides")


class SearchJob(Job[Options]):
    """Runs a `Search` with checkpoints. A subclass chooses the Search, and turns its options into settings."""

    run_type: ClassVar[type[SearchRun]] = SearchRun
    search_type: ClassVar[type[Search]] = Search

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Return the keys of `Settings` that are not simply `tests`, `time` and `seed` as they were given."""

    def baseline(self) -> Baseline | None:
        return None

    def user_code(self) -> dict[str, Any]:
        """Return the keys of `Settings` that hold the user's Python objects, which no manifest can store."""
        return {}

    @cached_property
    def target(self) -> Target:
        given, property_file = self.options.target, getattr(self.options, "property", None)
        if given is None and (self.path / MANIFEST).exists():
            return targets.target_of(self.directory.manifest())
        target = targets.with_patient(open_target(given, property_file), self.options.patient)
        return targets.with_seeds(target, self.options.data)

    def start(self) -> Summary:
        self.directory.require_free()
        options = self.options
        given = {"tests": options.tests, "seconds": options.time, "seed": options.seed} | self.settings()
        settings = validate(Settings, given).model_copy(update=self.user_code())
        baseline, job = self.baseline(), self.manifest(leave_out=_RECORDED_APART)
        return session.start(
            self.target, settings, self.path, self.listener, baseline, self.search_type, self.cluster, job
        )

    def resume(self) -> Summary:
        return session.resume(self.path, self.target, self.listener, self.search_type, self.cluster, self.user_code())
