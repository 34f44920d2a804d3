"""What a guard says of itself, in its ONNX file's metadata."""

from pydantic import BaseModel

METADATA_KEY = "neurofuzz.guard"


class OrdinaryData(BaseModel):
    """The ordinary inputs that a guard was made from."""

    sources: dict[str, int]  # how many distinct inputs came from the seeds, and from each path
    drawn: list[str]  # the model's inputs that no file pairs with them, which are drawn at random
    variations: bool
    fitted: int
    held_out: int
    undefined: int  # held out, and left aside for a NaN or an infinity
    violating: int  # held out, and breaking a limit
    independent: int | None = None  # how many sources all the inputs have; None in a guard that did not count them
    independent_held_out: int | None = None
    grouping: list[str] = []  # what was taken for one source


class FeedbackRound(BaseModel):
    """One search that a guard learnt from. The first is of the model alone."""

    tests: int
    sites: int  # violated with no flag, and not confirmed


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
    feedback: list[FeedbackRound] = []
    cuts: int = 0  # planes through the outputs, each between ordinary inputs and what the feedback found
