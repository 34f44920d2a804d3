"""The default strategy, `auto`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from neurofuzz.errors import InputError, suggest
from neurofuzz.models.base import NoNetwork
from neurofuzz.space.batch import Batch
from neurofuzz.space.disturbances import sensed_inputs
from neurofuzz.space.mutators import raw_bytes, temporal
from neurofuzz.state import State
from neurofuzz.strategies.auto import episodes, substitute_pgd
from neurofuzz.strategies.auto.bandit import BanditArm, MethodBandit
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.finite_differences import SubspaceGradientSearch
from neurofuzz.strategies.auto.hill_climbing import RestartHillClimbing
from neurofuzz.strategies.auto.l2_pgd import L2PGD, two_sided
from neurofuzz.strategies.auto.mutation import EliteMutation, PaperMutations, ParameterCrossover, RandomGeneration
from neurofuzz.strategies.auto.natural import NaturalSearch
from neurofuzz.strategies.auto.patches import PatchSearch
from neurofuzz.strategies.auto.restart import Restart
from neurofuzz.strategies.auto.robust import RobustPGD
from neurofuzz.strategies.auto.scenes import SceneSearch, seeds_with_scenes
from neurofuzz.strategies.auto.sign_pgd import SignPGD
from neurofuzz.strategies.base import Proposal, Strategy, StrategyContext
from neurofuzz.strategies.custom import CheckedMutator
from neurofuzz.target.batch_sizes import FEW_INPUTS
from neurofuzz.target.results import Results

METHODS = (
    *("gradient", "creep", "patches", "slopes", "substitute", "walkers", "cross"),
    *("natural", "paper", "generate", "bytes", "time", "scenes", "robust", "episodes"),
)
_USER_SHARE = 0.15  # of the tests, which the user's mutators keep whatever they find
_FEWEST_TESTS, _BATCH_SHARE = 16, 0.01
_TESTS_BEFORE_SUBSTITUTE = 1_500
_OPENING, _RESTART = -1, -2  # in place of the arm that made a batch


class AutoSearch(Strategy):
    """Runs every search method that suits the target, with a bandit sharing the tests between them."""

    saved: ClassVar[tuple[str, ...]] = ("elites", "methods", "budget", "restart", "revision")

    def __init__(self, context: StrategyContext, mutators: Sequence[CheckedMutator] = ()) -> None:
        self.context, self._mutators = context, mutators
        self._build(context.revision)

    def restore(self, state: State) -> None:
        state = {"revision": np.array(1)} | state
        if state["revision"] != self.revision:
            self._build(int(state["revision"]))
        super().restore(state)

    def _build(self, revision: int) -> None:
        context, mutators, self.revision = replace(self.context, revision=revision), self._mutators, revision
        self.restart = Restart(context, lambda own: AutoSearch(own, mutators))
        self.elites, self._host_batch = EliteArchive(context.target, context.device), context.host_batch
        wanted = context.search.methods or METHODS
        if unknown := [name for name in wanted if name not in METHODS]:
            raise InputError(f"search.methods: unknown method '{unknown[0]}'. {suggest(unknown[0], METHODS)}")
        offered = self._arms(context, "gradient" in wanted or "creep" in wanted)
        arms = [arm for name, arm in offered.items() if name in wanted]
        if not arms:
            raise InputError(f"search.methods: none of these suits this target. Choose from: {', '.join(offered)}.")
        self.user_code, self._first_user_arm = [each.name for each in mutators], len(arms)
        for each in mutators:
            arms.append(BanditArm(EliteMutation(self.elites, each, [each.input]), _USER_SHARE / len(mutators), 1))
        # Only with the user's mutators: the last test of each batch so far, and the arm that made it, or -1.
        self._batches = np.zeros((1, 2), np.int64)
        if mutators:
            self.saved = (*AutoSearch.saved, "_batches")  # type: ignore[misc]
        self.methods = [arm.method for arm in arms]
        self._races = [method.race for method in self.methods if isinstance(method, SignPGD)]
        self.notes = [*dict.fromkeys([*self.notes, *(note for method in self.methods for note in method.notes)])]
        self.budget = MethodBandit(arms, negligible=2e-4 if "gradient" in offered else 1e-5)

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        if self.restart.is_due:
            proposal = self.restart.ask(most, rng)
            return replace(proposal, memo=(_RESTART, proposal.memo))
        method = self.methods[self.budget.turn]
        # While the sites race, a whole batch would be far more than another method's share.
        if any(race.is_waiting.any() for race in self._races) and not isinstance(method, SignPGD):
            most = min(most, _FEWEST_TESTS + int(self.budget.spent.sum() * _BATCH_SHARE))
        proposal = method.ask(most if method.is_on_device else min(most, self._host_batch), rng)
        return Proposal(proposal.batch, proposal.forward, (self.budget.turn, proposal.memo))

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        turn, inner = memo or (_OPENING, None)
        if self.user_code:
            arm = inner[0] if turn == _RESTART and inner else turn
            self._batches = np.vstack([self._batches, [self._batches[-1, 0] + len(batch), arm]])
        if turn == _RESTART:
            self.restart.tell(batch, results, inner, rng)
        else:
            self.restart.observe(batch, results, turn == _OPENING, rng)
        if turn == _RESTART and not results.violating.any():
            return
        before = self.elites.worth()
        self.elites.tell(batch, results)
        for method in (each for each in self.methods if each.learns_from_opening and turn == _OPENING):
            method.tell(batch, results, None, rng)
        if turn >= 0:
            gain = None if self.methods[turn].is_preparing else self.elites.worth() - before
            self.methods[turn].tell(batch, results, inner, rng)
            self.budget.record(turn, len(batch), gain)

    def author_of(self, test: int) -> str:
        row = np.searchsorted(self._batches[:, 0], test)
        mutator = self._batches[row, 1] - self._first_user_arm if row < len(self._batches) else -1
        return self.user_code[mutator] if mutator >= 0 else ""

    def _arms(self, context: StrategyContext, wants_gradient: bool) -> dict[str, BanditArm]:
        target, space, elites = context.target, context.target.space, self.elites
        if episodes.suits(target):
            return {"episodes": BanditArm(episodes.EpisodeSearch(target, elites), 1, 1)}
        arms = {"paper": BanditArm(PaperMutations(context), 0.025, 0.1)}
        if space.pictures and all(each.seeds is not None for each in space.pictures):
            arms["natural"] = BanditArm(NaturalSearch(elites), 0.025, 10 if space.natural_only else 0.1)
        if space.natural_only:
            return arms
        # Where no limit has a gradient, or a crash is what is sought, only random inputs help.
        seeks_errors = not elites.is_stated.any() or target.spec.model.isolate
        variety = 0.2 if seeks_errors else 0.01
        is_encoded = any(each.encoded for each in space.searched)
        arms["bytes"] = BanditArm(
            EliteMutation(elites, raw_bytes.mutate, space.searched), 0.7 if is_encoded else variety, 0.1
        )
        if is_encoded:
            return arms | {"patches": BanditArm(PatchSearch(elites), 0.02, 0.1)}
        arms["generate"] = BanditArm(RandomGeneration(elites), variety if len(space.seeds) else max(variety, 0.04), 0.1)
        if space.pictures and space.numbers:
            arms["cross"] = BanditArm(ParameterCrossover(elites), 0.15, 1)
        if timed := [each for each in space.searched if each.frames > 1]:
            arms["time"] = BanditArm(EliteMutation(elites, temporal.move, timed), 0.1, 1)
        if wants_gradient:
            try:
                arms["gradient"] = BanditArm(SignPGD(context, elites), 0.4, 30)
                if name := context.search.surrogate:
                    self.notes = [f"The gradients came from {Path(name).name}, and every result from the model itself."]
                if two_sided(target, elites).any():
                    arms["creep"] = BanditArm(L2PGD(context, elites), 0.35, 30)
            except NoNetwork as reason:
                self.notes = [f"The search used no gradients, because {reason}."]
        is_per_seed = bool((elites.seed_of_site >= 0).any())
        walks = is_per_seed or np.count_nonzero(space.span) <= FEW_INPUTS
        arms["walkers"] = BanditArm(
            RestartHillClimbing(elites, context.host_batch), 0.08 if walks else 0.005, 3 if walks else 0.1
        )
        arms["patches"] = BanditArm(PatchSearch(elites), 0.02, 1)
        if ("gradient" not in arms or context.search.surrogate) and not is_per_seed and elites.is_stated.any():
            arms["slopes"] = BanditArm(SubspaceGradientSearch(elites), 0.02, 2)
        if self.revision == 1:
            return arms
        if seeds_with_scenes(space):
            arms["scenes"] = BanditArm(SceneSearch(elites), 0.12, 0.1)
        if "gradient" in arms and sensed_inputs(space):
            arms["robust"] = BanditArm(RobustPGD(context, elites), 0.04, 0, after=20_000)
        if self.revision > 2 and "gradient" not in arms and "slopes" in arms and substitute_pgd.suits(target):
            learner = substitute_pgd.SubstitutePGD(elites, context.host_batch)
            arms["substitute"] = BanditArm(learner, 0.7, 1, after=_TESTS_BEFORE_SUBSTITUTE)
        return arms
