"""Former names."""

from neurofuzz.prove.root_bounds import RootBounds, WorkMeter

Survey, Pace = RootBounds, WorkMeter
