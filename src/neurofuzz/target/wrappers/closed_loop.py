"""A policy and its plant as one model, whose test is an episode and whose outputs are its traces."""

import copy
import math
from pathlib import Path

import numpy as np

from neurofuzz.errors import InputError, ModelError, located, suggest
from neurofuzz.limits.endings import STEPS
from neurofuzz.limits.limit import EARLY_END, FAILED, TRACE
from neurofuzz.models.base import Arrays, Model, ModelHang, Network, NoNetwork, Observed, Port
from neurofuzz.models.python.user_code import UserCode
from neurofuzz.models.runner import agree, count, join, numbers_in, take
from neurofuzz.plant.environments import Environments, Start
from neurofuzz.plant.episodes import Episodes, run_episodes
from neurofuzz.plant.making import Factory
from neurofuzz.plant.randomness import GlobalGenerators
from neurofuzz.plant.sensing import Sensor
from neurofuzz.plant.separate import SeparateEnvironments
from neurofuzz.plant.spec import INFO, OBSERVATION, OBSERVATION_PEAK
from neurofuzz.plant.vector import VectorEnvironments
from neurofuzz.plant.watchdog import Stalled, Watchdog
from neurofuzz.processes.supervisor import EXCEPTION, TRACE_BYTES
from neurofuzz.target.plant_inputs import seed_input
from neurofuzz.target.schema import TargetSpec
from neurofuzz.target.wrappers.policy import Policy

_ONE_AT_A_TIME = "so episodes are run one at a time, which is slower."


class ClosedLoop(Model):
    """Runs each test as one episode. An episode that is run alone gets a new environment, so it replays exactly."""

    has_known_batch_axis = reports_failures = True
    most_probes = 3

    def __init__(self, adapter: Model, spec: TargetSpec, folder: Path) -> None:
        assert spec.plant
        if spec.model.against:
            raise InputError("model.against: runtimes can't be compared inside a closed loop. Remove it, or [plant].")
        self.plant, self._spec, self._seed = spec.plant, spec, seed_input(spec)
        self.kind, self.files = f"{adapter.kind} in a closed loop", UserCode()
        self._watchdog = Watchdog(self.plant.timeout_seconds)
        factory = Factory.of(self.plant, folder, self.files)
        try:
            with self._watchdog.watching(), self.files.running(), located("plant"):
                kind = VectorEnvironments if factory.is_vector else SeparateEnvironments
                self._environments: Environments = kind(factory, self._watchdog)
        except Stalled:
            raise self._hang() from None
        self.spaces = self._environments.spaces
        for path in adapter.files:
            self.files.add(path)
        self.policy = Policy(adapter, spec, self.spaces)
        self._model, self.fixed_batch = self.policy.model, self.policy.model.fixed_batch
        shape = (None, self.plant.steps, *self.spaces.observation_shape)
        self.outputs = {OBSERVATION: Port(shape, self.spaces.observation_dtype)}
        self._offset_shapes = {name: self._offset_shape(name) for name in self._sent_to("observation")}
        self._wanted = {(each.source or "").partition("[")[0].strip() for each in spec.signals.values()}
        self._blank: Arrays = {}  # one episode's traces, all zero
        self._reuses_environments: bool | None = None  # known after the first batch
        self._why_singly = "The plant's function always returns the same object, " * self._environments.is_single

    def run(self, inputs: Arrays) -> Arrays:
        episodes = count(inputs)
        if episodes > 1 and not self._why_singly:
            outputs = self._in_step(inputs, is_fresh=self._reuses_environments is False)
            if self._reuses_environments is None and not self._why_singly:
                self._reuses_environments = self._is_reset_whole(inputs, outputs)
                return outputs if self._reuses_environments else self.run(inputs)
            if not self._why_singly:
                return outputs
        copies = self.fixed_batch or 1
        alone = (self._in_step(take(inputs, [row] * copies), is_fresh=True) for row in range(episodes))
        return join([take(outputs, [0]) for outputs in alone])

    def unfixed(self) -> Model | None:
        if (freed := self._model.unfixed()) is None:
            return None
        other = copy.copy(self)
        other._model, other.fixed_batch = freed, None
        return other

    def network(self, device: str) -> Network:
        raise NoNetwork("the plant of a closed loop is a black box")

    def observed(self) -> Observed:
        notes = [self._why_singly + _ONE_AT_A_TIME] * bool(self._why_singly)
        if self._reuses_environments is False:
            notes.append("The plant's reset() leaves something of the last episode, so each gets a new environment.")
        return Observed(mode_doubt=self._model.observed().mode_doubt, notes=tuple(notes))

    def end_probing(self, state_matters: bool) -> None:
        # Any state of the policy's is put back after each episode.
        self._model.end_probing(True)
        self.files.complete()

    def hashes(self) -> dict[str, str]:
        of_policy = self._model.hashes()
        of_plant = {f"plant: {name}": each for name, each in self.files.hashes().items()}
        return of_policy | {name: each for name, each in of_plant.items() if each not in of_policy.values()}

    def _is_reset_whole(self, inputs: Arrays, outputs: Arrays) -> bool:
        """Whether environments that have been used give the same episodes again, in another order."""
        backwards = list(range(count(inputs)))[::-1]
        return agree(numbers_in(take(outputs, backwards)), self._in_step(take(inputs, backwards), is_fresh=False))

    def _in_step(self, inputs: Arrays, is_fresh: bool) -> Arrays:
        seeds = [int(seed) for seed in inputs[self._seed].ravel()]
        if min(seeds) < 0:
            raise InputError(f"inputs.{self._seed}: a seed can't be negative. Start its range at 0.")
        options, attributes = ({name: inputs[name] for name in self._sent_to(to)} for to in ("options", "attribute"))
        offsets = [inputs[name].reshape(len(seeds), *shape) for name, shape in self._offset_shapes.items()]
        sensor = Sensor(self.plant, inputs, offsets, math.prod(self.spaces.observation_shape))
        with GlobalGenerators(seeds[0]) as generators, self.policy.episodes(inputs, self._model) as act:
            start = Start(seeds, options, attributes, generators.reseed)
            try:
                with self._watchdog.watching():
                    ran = run_episodes(self._environments, start, act, sensor, self.plant.steps, self._wanted, is_fresh)
            except Stalled:
                raise self._hang() from None
            if generators.were_used():
                self._why_singly = "The plant or the policy draws from a global random generator, "
        return self._traces(ran) | self._outcomes(ran)

    def _traces(self, ran: Episodes) -> Arrays:
        """Each trace that the outputs must have, also if no episode got far enough to give it."""
        steps = ran.traces[STEPS]
        if not self._blank:
            if len(ran.failures) == len(steps) and steps.max() <= 1:
                raise ModelError(f"the plant fails at once ({min(ran.failures.values()).strip().splitlines()[-1]})")
            if not ran.traces.keys() & {OBSERVATION, OBSERVATION_PEAK}:
                raise ModelError("the policy's first action, or the plant's first observation, is NaN or infinite")
            for name in (name for name in sorted(self._wanted) if name.startswith(INFO)):
                key = name.removeprefix(INFO)
                if np.isnan(ran.traces[name]).all() and key not in ran.info_keys and not ran.failures:
                    raise InputError(f"the plant's info has no '{key}' for the signals. {suggest(key, ran.info_keys)}")
            self._blank = {name: np.zeros_like(trace[:1]) for name, trace in ran.traces.items()}
        traces = {name: blank.repeat(len(steps), 0) for name, blank in self._blank.items() if name not in ran.traces}
        for name in self._blank.keys() - traces.keys():
            trace, shape = ran.traces[name], self._blank[name].shape[1:]
            is_missing = trace.shape[1:] != shape and trace.ndim == 2
            traces[name] = np.broadcast_to(trace.T, (*shape[::-1], len(steps))).T if is_missing else trace
        return {name: traces[name] for name in self._blank}

    def _outcomes(self, ran: Episodes) -> Arrays:
        failed = np.where(ran.ended_early & (not self.plant.may_end), EARLY_END, 0)
        trace = np.zeros(len(failed), f"S{TRACE_BYTES}")
        for row in np.flatnonzero(failed).tolist():
            trace[row] = (
                f"The plant ended the episode after {ran.traces[STEPS][row]:,} of its {self.plant.steps:,} steps.\n"
                "If that is no fault, say may_end = true under [plant]."
            ).encode()
        for row, text in ran.failures.items():
            failed[row], trace[row] = EXCEPTION, text.encode(errors="replace")[-TRACE_BYTES:]
        return {FAILED: failed, TRACE: trace}

    def _sent_to(self, destination: str) -> list[str]:
        return [name for name, each in self._spec.inputs.items() if each.to_plant == destination]

    def _offset_shape(self, name: str) -> tuple[int, int]:
        """How an input that is added to the observation spreads over (steps, numbers in an observation)."""
        shape, steps, own = self._spec.inputs[name].shape, self.plant.steps, list(self.spaces.observation_shape)
        size = math.prod(own)
        if shape[:1] == [steps] and (shape[1:] in (own, [size]) or (shape != own and math.prod(shape) == steps)):
            return steps, math.prod(shape[1:])
        if shape in (own, [size]):
            return 1, size
        raise InputError(
            f"inputs.{name}.shape: {shape} can't be added to the observations. Write {[steps, *own]} for a value at "
            f"each step, or {own} for one that stays."
        )

    def _hang(self) -> ModelHang:
        return ModelHang(
            f"the plant or the policy hung: one call took over {self.plant.timeout}. If it is only slow, raise "
            "plant.timeout. To search on and keep each hang as a finding, say isolate = true under [model]"
        )
