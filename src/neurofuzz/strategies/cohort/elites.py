"""The best input for each patient on each limit."""

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.state import Stateful
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target


class PatientElites(Stateful):
    """By (patients, stated limits): the highest smoothed `score`, and the input and the `site` that reached it.

    `site_score` is (patients, sites).
    """

    saved = ("score", "site", "site_score", "x", "origin", "seed")

    def __init__(self, target: Target) -> None:
        assert target.space.cohort
        self.space, self.limits, self.cohort = target.space, target.limits, target.space.cohort
        self.limit_count = max(1, len(self.limits.stated))
        shape = len(self.cohort), self.limit_count
        self.score, self.site = np.full(shape, -np.inf), np.zeros(shape, np.int64)
        self.site_score = np.full((len(self.cohort), self.limits.sites), -np.inf, np.float32)
        self.x = np.zeros((*shape, self.space.size), np.float32)
        self.origin, self.seed = np.zeros(shape, np.int8), np.zeros(shape, np.int32)

    def of(self, patients: np.ndarray, limits: np.ndarray) -> Batch:
        """Return the best input of each pair that has one. The two arrays are broadcast together."""
        patients, limits = np.broadcast_arrays(patients, limits)
        has_one = self.score[patients, limits] > -np.inf
        held = patients[has_one], limits[has_one]
        return Batch(self.x[held], self.origin[held], self.seed[held])

    def tell(self, batch: Batch, results: Results) -> None:
        patients, guide = self.cohort.of(batch.x), np.fmax(host(results.guide), -np.inf)
        self.cohort.raise_to(self.site_score, patients, guide.clip(None, 1e30))
        scores = np.maximum.reduceat(guide, self.limits.starts, 1)[:, : self.limit_count]
        rows, limits = np.nonzero(scores > self.score[patients])
        # Of the rows that compete for one place, the best is the first in this order.
        order = np.argsort(-scores[rows, limits], kind="stable")
        firsts = order[np.unique((patients[rows] * self.limit_count + limits)[order], return_index=True)[1]]
        rows, limits = rows[firsts], limits[firsts]
        place = patients[rows], limits
        self.score[place], self.x[place], self.seed[place] = scores[rows, limits], host(batch.x[rows]), batch.seed[rows]
        self.site[place] = np.where(self.limits.limit_of_site == limits[:, None], guide[rows], -np.inf).argmax(1)
        # A scene is known by its view, which is not kept here.
        self.origin[place] = batch.origin[rows] if batch.source is None or self.space.natural_only else Origin.FREE
