"""The search of a cohort, in which the patients share what is learnt."""

from neurofuzz.strategies.cohort.strategy import CohortSearch

__all__ = ["CohortSearch"]
