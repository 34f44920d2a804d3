"""Diversity as the mean distance between two members of a sample, which does not grow with the sample's size."""

import numpy as np
from scipy.spatial.distance import pdist


def cosine_diversity(features: np.ndarray) -> float | None:
    """Return the mean cosine distance: 0 where all rows point the same way, 1 where no two share a feature."""
    if len(features) < 2:
        return None
    rows = np.nan_to_num(features, posinf=0, neginf=0)
    # The extra column makes rows with no feature at all alike.
    return float(pdist(np.column_stack([rows, ~rows.any(1)]), "cosine").mean())


def jaccard_diversity(violated: np.ndarray) -> float | None:
    """Return the mean Jaccard distance: 0 where all rows violate the same sites, 1 where no two share a site."""
    return float(pdist(violated, "jaccard").mean()) if len(violated) > 1 else None
