"""The inputs that a closed loop has without the target listing them: the episode's seed, and faults of sensing."""

import math
from collections.abc import Mapping

from neurofuzz.errors import InputError
from neurofuzz.models.base import Port
from neurofuzz.plant import sensing
from neurofuzz.plant.spec import OBSERVATION
from neurofuzz.target.schema import InputSpec, TargetSpec

EPISODE_SEED = "episode_seed"
_SEEDS = 1_000_000


def with_plant_inputs(spec: TargetSpec, outputs: Mapping[str, Port]) -> TargetSpec:
    """Add those inputs to a closed loop's target. Doing so again changes nothing, so the result is a valid target."""
    if spec.plant is None:
        if stray := [name for name, each in spec.inputs.items() if each.to_plant]:
            raise InputError(f"inputs.{stray[0]}.to_plant: there is no plant. Add a [plant] table, or remove this.")
        return spec
    inputs = {name: each for name, each in spec.inputs.items() if each.to_plant != "sensing"}
    if taken := [name for name in inputs if name.startswith(sensing.PREFIX)]:
        raise InputError(f"inputs.{taken[0]}: names that start so are those of [plant.sensing]. Choose another.")
    if not any(each.to_plant == "seed" for each in inputs.values()):
        if EPISODE_SEED in inputs:
            raise InputError(f'inputs.{EPISODE_SEED}: this name is the seed\'s. Add to_plant = "seed", or rename it.')
        inputs[EPISODE_SEED] = InputSpec(shape=[1], range=[0, _SEEDS - 1], dtype="int32", to_plant="seed")
    size = math.prod(length or 1 for length in (outputs[OBSERVATION].shape or ())[2:])
    for name, keys in sensing.fault_inputs(spec.plant, size):
        inputs[name] = InputSpec(**keys, to_plant="sensing")
    for name, each in inputs.items():
        if each.to_plant == "seed" and each.dtype is None:
            inputs[name] = each.model_copy(update={"dtype": "int32"})
    return spec.model_copy(update={"inputs": inputs})


def seed_input(spec: TargetSpec) -> str:
    """Name the input that holds the episode's seed."""
    seeds = [name for name, each in spec.inputs.items() if each.to_plant == "seed"]
    if len(seeds) > 1 or any(math.prod(spec.inputs[name].shape) != 1 for name in seeds):
        raise InputError(f"inputs.{seeds[-1]}: an episode has one seed. Give one input for it, with shape = [1].")
    return seeds[0] if seeds else EPISODE_SEED
