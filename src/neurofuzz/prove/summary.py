"""What a proof adds to summary.json."""

from pydantic import BaseModel

from neurofuzz.store.summary import Summary


class SeedRadius(BaseModel):
    """How far every element of one seed may change at once. The true safe radius lies between the two figures."""

    seed: str
    proved: float  # every limit holds within this; 0 if nothing is proved
    violated: float | None = None  # an input at this distance breaks `limit`
    limit: str | None = None


class RadiusSummary(BaseModel):
    """The radii around the seeds, with their medians. One unit is 1/255 of the input's range."""

    input: str
    unit: str
    proved: float
    violated: float | None  # None unless most seeds have a known violation
    seeds: list[SeedRadius]
    obstacle: str = ""  # why no radius is proved


class ProofSummary(Summary):
    """summary.json of a proof."""

    radius: RadiusSummary | None = None
