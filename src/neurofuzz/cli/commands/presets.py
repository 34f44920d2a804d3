"""The command that lists published limits."""

from neurofuzz.cli.console import say
from neurofuzz.cli.options import Done


def presets() -> None:
    """List published limits, with their sources and where they apply."""
    from neurofuzz.limits.presets import PRESETS

    for name, preset in PRESETS.items():
        say((name, "bold"), f"  {preset.holds}")
        say(f"  For: {preset.valid_for}")
        say(f"  Source: {preset.source}")
        say()
    say('Use one under [limits], as in k = { preset = "shannon" }. None is safe in general: read its source first.')
    raise Done(0)
