"""The [plant] table of a target file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from neurofuzz.errors import located
from neurofuzz.files.in_memory import TextOrObject
from neurofuzz.files.validation import Section
from neurofuzz.limits import parser, units

# The outputs of a closed loop that have one entry for each step. So does any whose name starts with INFO.
ACTION, OBSERVATION, SENSED, REWARD = "action", "observation", "sensed", "reward"
OBSERVATION_PEAK, INFO = "observation.peak", "info."
MOST_STEPS = 1_000_000

Destination = Literal["options", "attribute", "seed", "observation", "sensing"]
Size = Annotated[float, Field(ge=0)]
ByChannel = Size | Annotated[list[Size], Field(min_length=1)]


class HumSpec(Section):
    """Interference from the mains: a sine wave of up to this amplitude, in any phase."""

    amplitude: ByChannel
    frequency: str


class SensingSpec(Section):
    """The [plant.sensing] table: the bounds of each fault. Sizes are in the observation's own numbers."""

    channels: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)] | None = None
    noise: ByChannel | None = None
    drift: ByChannel | None = None
    hum: HumSpec | None = None
    artefact: ByChannel | None = None
    saturation: Annotated[float, Field(gt=0)] | None = None
    delay: str | None = None
    stuck: str | None = None
    dropout: str | None = None
    repeats: Annotated[int, Field(gt=0, le=100)] = 1  # of `stuck` and of `dropout`, in one episode


class PlantSpec(Section):
    """The [plant] table: the environment that the model drives."""

    python: TextOrObject | None = None
    id: str | None = None
    module: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    steps: Annotated[int, Field(gt=0, le=MOST_STEPS)]
    rate: str
    may_end: bool = False
    timeout: str = "20 s"
    sensing: SensingSpec = SensingSpec()

    @field_validator("id")
    @classmethod
    def _without_module(cls, given: str | None) -> str | None:
        # Gymnasium would import whatever stands before a colon.
        if given is not None and not re.fullmatch(r"[\w.-]+(/[\w.-]+)?", given):
            raise ValueError(
                "give a registered name, such as \"Pendulum-v1\". Name the package that registers it as 'module'"
            )
        return given

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.python is None) == (self.id is None):
            raise ValueError('give either python = "plant.py:make" or id = "Pendulum-v1"')
        if self.module and not self.id:
            raise ValueError("'module' registers an 'id'. Remove it")
        return self

    @property
    def keys_that_reach_code(self) -> list[str]:
        """The keys in use that choose code to run, or can name a file. A server must refuse them."""
        return [key for key in ("python", "module", "arguments") if getattr(self, key)]

    @property
    def step_seconds(self) -> float:
        with located("plant.rate"):
            return 1 / parser.quantity(self.rate, units.FREQUENCY)

    @property
    def timeout_seconds(self) -> float:
        with located("plant.timeout"):
            return parser.quantity(self.timeout, units.DURATION)


def is_trace(output: str) -> bool:
    """Whether this output of a closed loop has one entry for each step."""
    return output in (ACTION, OBSERVATION, SENSED, REWARD, OBSERVATION_PEAK) or output.startswith(INFO)
