"""One assessment of a target, made of the other jobs, with one document for a review board; and its verification."""

from typing import TYPE_CHECKING

from neurofuzz.jobs.lazy import lazy_exports

if TYPE_CHECKING:
    from neurofuzz.assess.job import assess
    from neurofuzz.assess.run import AssessmentRun
    from neurofuzz.assess.summary import AssessmentSummary
    from neurofuzz.assess.verification import Verification, verify

__all__ = ["AssessmentRun", "AssessmentSummary", "Verification", "assess", "verify"]
__getattr__ = lazy_exports(__name__)
