"""The keys of a target file."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from neurofuzz.devices.spec import DeviceSpec, PatientsSpec, Texts
from neurofuzz.files.in_memory import TextOrObject
from neurofuzz.files.validation import Section
from neurofuzz.plant.spec import Destination, PlantSpec
from neurofuzz.space.camera import Grey, Resize
from neurofuzz.target.search_spec import SearchSpec

FORMAT = 1
Positive = Annotated[int, Field(gt=0)]
Numbers = Any  # one number, or nested lists of them; checked against the input's shape


class ComparisonSpec(Section):
    """One entry of [model.against]: another runtime or file whose outputs are compared with the model's."""

    runtime: str | None = None
    path: str | None = None


class ModelSpec(Section):
    """The [model] table."""

    path: str | None = None
    python: str | None = None
    weights: str | None = None
    code: str | None = None
    outputs: Annotated[list[str], Field(min_length=1)] | None = None
    pulse2percept: dict[str, Any] | None = None
    reset: str | None = None
    per_frame: bool = False
    state: dict[str, str] = Field(default_factory=dict)
    isolate: bool = False
    timeout: str = "10 s"
    memory_mb: Positive = 4096
    against: dict[str, ComparisonSpec] = Field(default_factory=dict)


class BoxSpec(Section):
    """One of an input's `boxes`."""

    low: Numbers
    high: Numbers


class InputSpec(Section):
    """One entry of [inputs]."""

    shape: list[Positive]
    layout: Literal["HW", "HWC", "CHW", "THW", "THWC", "TCHW", "CTHW", "T", "TC", "CT"] | None = None
    channels: Literal["RGB", "BGR"] = "RGB"
    resize: Resize = "stretch"
    grey: Grey = "luma"
    dtype: Literal["float16", "float32", "float64", "uint8", "int8", "int16", "int32", "int64"] | None = None
    range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    low: Numbers = None
    high: Numbers = None
    value: Numbers = None
    names: list[str] | None = None
    seeds: TextOrObject | None = None
    rows: TextOrObject | None = None
    columns: Texts | None = None
    unit: str | None = None  # that the values of `columns` are converted to
    levels: Annotated[int, Field(ge=2, le=65536)] | None = None
    within: Annotated[float, Field(gt=0)] | None = None
    natural: bool = False
    boxes: Annotated[list[BoxSpec], Field(min_length=1)] | None = None
    labels: TextOrObject | None = None
    classes: list[str] | None = None
    rate: str | None = None
    batch_axis: Annotated[int, Field(ge=0)] | Annotated[bool, Field(le=0)] = 0  # false: it has none
    to_model: bool = True
    to_plant: Destination | None = None
    non_finite: bool = False
    encoded: bool = False


class SignalSpec(Section):
    """One entry of [signals]."""

    source: str | None = Field(None, alias="from")
    value: str | float | Annotated[list[float], Field(min_length=1)] | None = None
    columns: Texts | None = None
    unit: str | None = None
    axes: list[Literal["time", "electrode"]] | None = None
    rate: str | None = None
    signed: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        if type(given) in (int, float):
            raise ValueError(f'a signal needs a unit. Write it in quotes: "{given} ms", or "{given}" for none')
        return {"value": given} if isinstance(given, str) else given


class FunctionSpec(Section):
    """A limit that is a Python function. `load` fills this in; a target file can't have one."""

    code: TextOrObject
    reads: list[str]
    shape: list[Positive] = Field(default_factory=list)  # of what it returns for one test
    is_truth: bool = False


class LimitSpec(Section):
    """One entry of [limits]."""

    holds: str | None = None
    preset: str | None = None
    function: FunctionSpec | None = None
    source: str = ""
    exact: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"holds": given} if isinstance(given, str) else given


class ChecksSpec(Section):
    """The [checks] table, which says that something a health check would doubt is meant."""

    quiet: bool = False
    constant: bool = False
    only_errors: bool = False
    batched: bool = False


class TargetSpec(Section):
    """A whole target file, with its types checked."""

    format: int
    name: str = ""
    notes: str = ""
    model: ModelSpec = ModelSpec()
    plant: PlantSpec | None = None
    inputs: dict[str, InputSpec]
    device: DeviceSpec | None = None
    patients: PatientsSpec | None = None
    signals: dict[str, SignalSpec] = Field(default_factory=dict)
    limits: dict[str, LimitSpec] = Field(default_factory=dict)
    search: SearchSpec = SearchSpec()
    checks: ChecksSpec = ChecksSpec()

    @model_validator(mode="before")
    @classmethod
    def _plant_needs_no_inputs(cls, given: Any) -> Any:
        return {"inputs": {}} | given if isinstance(given, dict) and "plant" in given else given

    @property
    def judges_failures(self) -> bool:
        """Whether a test on which the model fails is a finding, of the limit `completes`."""
        return self.model.isolate or self.plant is not None

    @property
    def function_limits(self) -> dict[str, FunctionSpec]:
        return {name: limit.function for name, limit in self.limits.items() if limit.function}

    def as_written(self) -> dict[str, Any]:
        """The keys that a target file would need, without those that have their defaults."""
        written = self.model_dump(by_alias=True, exclude_defaults=True)
        # To Python, false equals the default, 0.
        for name in (name for name, each in self.inputs.items() if each.batch_axis is False):
            written["inputs"][name]["batch_axis"] = False
        return written
