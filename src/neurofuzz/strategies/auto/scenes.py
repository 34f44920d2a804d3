"""Searches for the worst view of the seeds that are larger than the input, so every test is a real scene."""

from dataclasses import replace
from typing import Any

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.files import MEGABYTE
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.mutators import paper
from neurofuzz.space.scenes import DIGITS, HIGHEST, LOWEST, STILL, Scene, View
from neurofuzz.space.space import Space
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import sample
from neurofuzz.strategies.auto.natural import NaturalSearch
from neurofuzz.strategies.base import Proposal
from neurofuzz.target.results import Results

_MOST_BYTES, _MOST_SCENES, _MOST_IN_BATCH = 256 * MEGABYTE, 200, 128
# Random views find the promising places first, and then give way to climbing.
_EXPLORING_TESTS, _LEAST_FRESH_SHARE = 3000, 0.15
_NICHE_SHARE = 0.5
_GLARE = View._fields.index("glare")


def seeds_with_scenes(space: Space) -> list[int]:
    """List the seeds whose pictures were all scaled down from larger ones. A view may lie far from its seed."""
    if space.near_seeds or space.natural_only or not space.pictures or not all(e.photographs for e in space.pictures):
        return []
    seeds = range(max(len(each.seed_names) for each in space.pictures))
    return [seed for seed in seeds if all(seed % len(e.seed_names) in e.photographs for e in space.pictures)]


class SceneSearch(NaturalSearch):
    """Hill climbing over a photograph and a view of it. Its `strengths` are views, scaled to the unit cube.

    Glare alone raises the score on any photograph, and would crowd out the views that need the right place. So each
    photograph also keeps its best view with glare and its best without, and half of the climbing starts from those.
    """

    saved = (*NaturalSearch.saved, "spent", "niche_score", "niche_view")  # type: ignore[assignment]

    def __init__(self, elites: EliteArchive) -> None:
        super().__init__(elites)
        fields = len(View._fields) if any(each.frames > 1 for each in self.space.pictures) else STILL
        self._low, self._high = np.array(LOWEST[:fields]), np.array(HIGHEST[:fields])
        self.strengths, self.spent = np.zeros((len(elites), fields), np.float32), 0
        self._scenes: dict[int, list[Scene]] = {}
        seeds = seeds_with_scenes(self.space)
        most = np.clip(_MOST_BYTES // sum(map(Scene.usual_bytes, self.space.pictures)), 1, _MOST_SCENES)
        self._seeds = np.array(seeds)[np.linspace(0, len(seeds) - 1, min(len(seeds), most)).round().astype(int)]
        self.niche_score = np.full(2 * len(self._seeds), -np.inf, np.float32)
        self.niche_view = np.zeros((2 * len(self._seeds), fields), np.float32)
        if len(self._seeds) < len(seeds):
            self.notes = [f"Views were searched in {len(self._seeds)} of {len(seeds):,} large seeds, evenly spaced."]

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        count, space = min(most, _MOST_IN_BATCH), self.space
        sites = sample(self._promise(), count, rng)
        fresh_share = max(_LEAST_FRESH_SHARE, 1 - self.spent / _EXPLORING_TESTS)
        is_fresh = (rng.random(count) < fresh_share) | (self.score[sites] == -np.inf)
        rank = np.argsort(np.argsort(-self.niche_score, kind="stable"))
        niches = sample(np.isfinite(self.niche_score) / (3.0 + rank), count, rng)
        in_niche = rng.random(count) < _NICHE_SHARE
        seed = np.where(in_niche, self._seeds[niches // 2], self.seed[sites])
        seed = np.where(is_fresh, rng.choice(self._seeds, count), seed)
        parents = np.where(in_niche[:, None], self.niche_view[niches], self.strengths[sites])
        shape = (count, len(self._low))
        nudge = rng.normal(size=shape) * 10 ** rng.uniform(-2.3, -0.5, (count, 1)) * (rng.random(shape) < 0.5)
        nudge[in_niche & (parents[:, _GLARE] == 0), _GLARE] = 0
        fresh = rng.random(shape)
        fresh[:, _GLARE] = 2 * fresh[:, _GLARE] - 1  # half of them have none
        points = np.where(is_fresh[:, None], fresh, parents + nudge).clip(0, 1)
        views = [View(*row) for row in ((self._low + points * (self._high - self._low)).round(DIGITS) + 0.0).tolist()]

        x = space.seeds.x[seed]
        x[:, self.elites.parameters] = self.numbers[sites % len(self.numbers)]
        for each in space.numbers:
            x[:, space.columns[each.name]] = paper.redraw(x[:, space.columns[each.name]], each, rng)
        for number, each in enumerate(space.pictures):
            frames = [self._scenes_of(s)[number].render(view) for s, view in zip(seed.tolist(), views, strict=True)]
            x[:, space.columns[each.name]] = each.from_pictures(np.stack(frames))
        batch = replace(Batch.of(x, Origin.SCENE, seed), source=lambda row: str(views[row]))
        return Proposal(batch, memo=points)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        super().tell(batch, results, memo, rng)
        self.spent += len(batch)
        score = np.where(self.elites.is_stated, host(self.elites.scores(results)), -np.inf).max(1)
        niches = 2 * np.searchsorted(self._seeds, batch.seed) + (memo[:, _GLARE] > 0)
        for row in np.flatnonzero(score >= self.niche_score[niches]).tolist():
            if score[row] >= self.niche_score[niches[row]]:
                self.niche_score[niches[row]], self.niche_view[niches[row]] = score[row], memo[row]

    def _promise(self) -> np.ndarray:
        """Views reach few violations, so the limits that they come nearest to get most of the tests."""
        top = np.zeros(self.elites.limit.max() + 1)
        np.maximum.at(top, self.elites.limit, self.score.clip(0, 1) * self.elites.is_stated)
        return np.asarray(super()._promise() * (top[self.elites.limit] ** 6 + 0.02))

    def _scenes_of(self, seed: int) -> list[Scene]:
        if seed not in self._scenes:
            self._scenes[seed] = [Scene.of_seed(each, seed) for each in self.space.pictures]
        return self._scenes[seed]
