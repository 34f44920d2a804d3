"""The former names of `guard.data_split`."""

from neurofuzz.guard.data_split import USUAL_RATES as USUAL_RATES
from neurofuzz.guard.data_split import DataSplit as Ordinary
from neurofuzz.guard.data_split import choose_rate as choose_rate
from neurofuzz.guard.data_split import fewest_inputs as fewest_inputs
from neurofuzz.guard.data_split import split as split

__all__ = ["USUAL_RATES", "Ordinary", "choose_rate", "fewest_inputs", "split"]
