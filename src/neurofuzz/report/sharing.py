"""What the page of an anonymised run may hold."""

import re
from collections.abc import Iterable
from dataclasses import replace

from markupsafe import Markup

from neurofuzz.report.page import ReportSection
from neurofuzz.space.cohort import PATIENTS

# A section is left out until it is listed here. One that draws an input, or a value against its bound, can't be.
SECTIONS = ("verdict", "patients", "changes", "array", "progress", "ordinary", "scope")
_COHORT_HASH = re.compile(rf"({re.escape(PATIENTS)}.{{0,80}}?)[0-9a-f]{{64}}")


def shareable(sections: Iterable[ReportSection]) -> list[ReportSection]:
    """Keep the sections that show none of a patient's values. A small cohort could be guessed from its hash too."""
    kept = (section for section in sections if section.id in SECTIONS)
    return [replace(each, body=Markup(_COHORT_HASH.sub(r"\1withheld", each.body))) for each in kept]
