"""What the bounds prove for each patient: which limits hold, and a gain at which all of them do."""

import copy

import numpy as np

from neurofuzz.bounds import Proofs, regions
from neurofuzz.bounds.goal import scale_of
from neurofuzz.bounds.nodes.base import Interval, ancestry
from neurofuzz.bounds.proofs import LINEAR
from neurofuzz.bounds.propagation import FORWARD_COST, BoundPropagation
from neurofuzz.limits import gain
from neurofuzz.limits.evaluation import Evaluation, aligned, tolerance
from neurofuzz.limits.limit import Limit
from neurofuzz.state import Stateful
from neurofuzz.target.target import Target

# In the units of `Node.cost`: a tenth of a second for the cohort, and a few milliseconds more for each patient.
_WORK, _WORK_A_PATIENT, _WORK_OF_A_STEP = 1e8, 5e6, 5e7


class PatientBounds(Stateful):
    """The best proved bound for each patient. `excess` is (patients, sites), as in `Proofs`: at most 0 is a proof."""

    saved = ("excess", "method")

    def __init__(self, target: Target, proofs: Proofs) -> None:
        assert target.space.cohort
        self.target, self.cohort, self._proofs = target, target.space.cohort, proofs
        self.excess = np.tile(proofs.excess, (len(self.cohort), 1))
        self.method = np.full_like(proofs.method, LINEAR)
        if len(self.cohort) > 1:
            self._bound_each()
            self.reconcile()

    def of_patient(self, patient: int) -> Proofs:
        """Return one patient's proofs. Tightening them tightens these bounds."""
        own = copy.copy(self._proofs)
        own.excess, own.method = self.excess[patient], self.method
        np.minimum(own.excess, self._proofs.excess, out=own.excess)
        return own

    def reconcile(self) -> None:
        """What is proved of the cohort holds for each patient, and what is proved of each holds for the cohort."""
        np.minimum(self.excess, self._proofs.excess, out=self.excess)
        highest = self.excess.max(0)
        for index, columns in enumerate(self.target.limits.columns.values()):
            self._proofs.record(index, highest[columns], self.method[index])

    def proved(self, patients: slice = slice(None)) -> np.ndarray:
        """(patients, limits)"""
        highest = np.maximum.reduceat(self.excess[patients], self.target.limits.starts, 1)
        return np.asarray((highest <= 0) & ~self._proofs.is_in_doubt)

    def gains(self, proved: np.ndarray) -> np.ndarray:
        """(patients,): a gain at which no input can break any limit; NaN where the bounds show none.

        `proved` is (patients, limits): where a limit is proved at a gain of 1.
        """
        limits, nodes = self.target.limits, gain.gain_nodes(self.target.limits)
        highest, only_one = np.full(len(self.cohort), np.inf), np.zeros(len(self.cohort), bool)
        for index, limit in enumerate(limits.all):
            if limit.tree is None or nodes.isdisjoint(limit.tree.walk()):
                highest[~proved[:, index]] = np.nan
            elif (own := self._gain_of(limit)) is not None and not self._proofs.is_in_doubt[index]:
                highest = np.minimum(highest, own)
            else:
                # Of such a limit, the bounds say only that it holds as the currents are now.
                highest = np.minimum(highest, np.where(proved[:, index], 1, np.nan))
                only_one |= not gain.is_kept_by_lower_gains(limit.tree, nodes)
        highest = np.where((highest > 0) & ~(only_one & (highest < 1)), highest, np.nan)
        return np.where(proved.all(1), np.fmax(highest, 1), highest)

    def _gain_of(self, limit: Limit) -> np.ndarray | None:
        """For a value that grows as a power of the gain, under a positive bound that only the patient sets."""
        node, limits = limit.comparison, self.target.limits
        own = {each.name for each in self.cohort.inputs}
        if node is None or node.op != "<=" or limit.seeds or not node.args[1].sources <= own:
            return None
        power = gain.degree(node.args[0], gain.gain_nodes(limits))
        values = {e.name: e.seeds.reshape(-1, *e.shape) for e in self.cohort.inputs if e.seeds is not None}
        reading = Evaluation({n: array.astype(self.target.space.inputs[n].dtype) for n, array in values.items()})
        shape = (len(self.cohort), *node.shape)
        bound = limit.by_site(np.broadcast_to(aligned(reading.value(node.args[1]), node), shape)).min(1)
        if not power or power < 0 or not (bound > 0).all():
            return None
        excess, scale = self.excess[:, limits.columns[limit.name]], limit.by_site(scale_of(node)[None]).max(1)
        # The excess is counted from the edge of the tolerance.
        ratio = (1 + tolerance(node) + (np.maximum(excess, 0) if node.frame else excess) * scale / bound).max(1)
        return np.asarray(np.maximum(ratio, 1e-9) ** (-1 / power))

    def _bound_each(self) -> None:
        """Bound a box for each patient, by intervals and, as far as that is quick, by lines."""
        proofs, cohort = self._proofs, self.cohort
        nodes = ancestry(*(goal.gaps for goal in proofs.goals.values()))
        allowance, cost = _WORK / len(cohort) + _WORK_A_PATIENT, FORWARD_COST * sum(node.cost for node in nodes)
        if proofs.lowered.source not in nodes or cost > allowance:
            return
        whole, step = regions.cover(self.target, 1), int(np.clip(_WORK_OF_A_STEP // allowance, 1, 256))
        # An input of half precision is rounded on its way to the model, so it keeps the cohort's range.
        is_exact = np.concatenate([np.full(each.size, each.dtype != np.float16) for each in cohort.inputs])
        for start in range(0, len(cohort), step):
            table = cohort.table[start : start + step, is_exact]
            low, high = (np.repeat(end, len(table), 0) for end in (whole.low, whole.high))
            low[:, cohort.columns[is_exact]] = high[:, cohort.columns[is_exact]] = table
            bounds = BoundPropagation(nodes, Interval(low, high), allowance * len(table))
            for index, goal in proofs.goals.items():
                known = self.excess[
                    start : start + step, self.target.limits.columns[self.target.limits.all[index].name]
                ]
                np.minimum(known, goal.excess(goal.highest(bounds)[0]), out=known)
