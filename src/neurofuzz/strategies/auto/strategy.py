"""Chooses the methods that a target allows, and gives each batch to the one that is owed most."""

from typing import Any

import numpy as np

from neurofuzz.errors import InputError, suggest
from neurofuzz.models.base import NoNetwork
from neurofuzz.space.batch import Batch
from neurofuzz.space.mutators import raw_bytes, temporal
from neurofuzz.strategies.auto.bandit import BanditArm, MethodBandit
from neurofuzz.strategies.auto.elites import Elites
from neurofuzz.strategies.auto.l2_pgd import L2PGD, two_sided
from neurofuzz.strategies.auto.natural import NaturalSearch
from neurofuzz.strategies.auto.patches import Patches
from neurofuzz.strategies.auto.sign_pgd import SignPGD
from neurofuzz.strategies.auto.slopes import Slopes
from neurofuzz.strategies.auto.variety import Crossing, Generation, Mutation, PaperMutations
from neurofuzz.strategies.auto.walkers import Walkers
from neurofuzz.strategies.base import Proposal, Strategy, StrategyContext
from neurofuzz.target.batch_sizes import FEW_INPUTS
from neurofuzz.target.target import Results

METHODS = (
    *("gradient", "creep", "patches", "slopes", "walkers", "cross"),
    *("natural", "paper", "generate", "bytes", "time"),
)


class Auto(Strategy):
    saved = ("elites", "methods", "budget")

    def __init__(self, setting: StrategyContext) -> None:
        self.elites, self._host_batch = Elites(setting.target, setting.device), setting.host_batch
        wanted = setting.search.methods or METHODS
        if unknown := [name for name in wanted if name not in METHODS]:
            raise InputError(f"search.methods: unknown method '{unknown[0]}'. {suggest(unknown[0], METHODS)}")
        offered = self._claims(setting, "gradient" in wanted or "creep" in wanted)
        claims = [claim for name, claim in offered.items() if name in wanted]
        if not claims:
            raise InputError(f"search.methods: none of these suits this target. Choose from: {', '.join(offered)}.")
        self.methods = [claim.method for claim in claims]
        self.budget = MethodBandit(claims, negligible=2e-4 if "gradient" in offered else 1e-5)

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        method = self.methods[self.budget.turn]
        proposal = method.ask(most if method.is_on_device else min(most, self._host_batch), rng)
        return Proposal(proposal.batch, proposal.forward, (self.budget.turn, proposal.memo))

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        before = self.elites.worth()
        self.elites.tell(batch, results)
        if memo is not None:
            turn, inner = memo
            gain = None if self.methods[turn].is_preparing else self.elites.worth() - before
            self.methods[turn].tell(batch, results, inner, rng)
            self.budget.record(turn, len(batch), gain)

    def _claims(self, setting: StrategyContext, wants_gradient: bool) -> dict[str, BanditArm]:
        target, space, elites = setting.target, setting.target.space, self.elites
        claims = {"paper": BanditArm(PaperMutations(setting), 0.025, 0.1)}
        if space.pictures and all(each.seeds is not None for each in space.pictures):
            claims["natural"] = BanditArm(NaturalSearch(target, elites), 0.025, 10 if space.natural_only else 0.1)
        if space.natural_only:
            return claims
        # Where no limit has a slope, or a crash is what is sought, variety is all that there is.
        seeks_errors = not elites.is_stated.any() or target.spec.model.isolate
        variety = 0.2 if seeks_errors else 0.01
        is_encoded = any(each.encoded for each in space.searched)
        claims["bytes"] = BanditArm(
            Mutation(space, elites, raw_bytes.mutate, space.searched), 0.7 if is_encoded else variety, 0.1
        )
        if is_encoded:
            return claims | {"patches": BanditArm(Patches(space, elites), 0.02, 0.1)}
        claims["generate"] = BanditArm(Generation(space), variety if len(space.seeds) else max(variety, 0.04), 0.1)
        if space.pictures and space.numbers:
            claims["cross"] = BanditArm(Crossing(space, elites), 0.15, 1)
        if timed := [each for each in space.searched if each.frames > 1]:
            claims["time"] = BanditArm(Mutation(space, elites, temporal.move, timed), 0.1, 1)
        if wants_gradient:
            try:
                claims["gradient"] = BanditArm(SignPGD(target, setting.screen(), elites, setting.batch), 0.4, 30)
                if two_sided(target, elites).any():
                    claims["creep"] = BanditArm(L2PGD(target, setting.screen(), elites, setting.host_batch), 0.35, 30)
            except NoNetwork as reason:
                self.notes = [f"The search used no gradients, because {reason}."]
        is_per_seed = bool((elites.seed_of_site >= 0).any())
        walks = is_per_seed or space.size <= FEW_INPUTS
        claims["walkers"] = BanditArm(
            Walkers(space, elites, setting.host_batch), 0.08 if walks else 0.005, 3 if walks else 0.1
        )
        claims["patches"] = BanditArm(Patches(space, elites), 0.02, 1)
        if "gradient" not in claims and not is_per_seed and elites.is_stated.any():
            claims["slopes"] = BanditArm(Slopes(space, elites), 0.02, 1)
        return claims
