"""What a guard says of itself, in its ONNX file's metadata."""

from pydantic import BaseModel

METADATA_KEY = "neurofuzz.guard"


class OrdinaryData(BaseModel):
    """The ordinary inputs that a guard was made from."""

    sources: dict[str, int]  # how many distinct inputs came from each
    drawn: list[str]  # the model's inputs that no source pairs with them, which are drawn at random
    variations: bool
    fitted: int
    held_out: int
    undefined: int  # held out, and left aside for a NaN or an infinity
    violating: int  # held out, and breaking a limit


class GuardRecord(BaseModel):
    """The detector, its threshold, and the data behind them."""

    format: int = 1
    target: str
    detector: str
    method: str
    seed: int
    threshold: float
    false_alarms: float  # the rate that the threshold is set for
    false_alarms_interval: tuple[float, float]  # holds the true rate, at 95%
    ordinary: OrdinaryData
