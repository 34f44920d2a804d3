"""Which earlier terms a term can't exceed in magnitude. These rules are exact: they allow nothing for rounding."""

from neurofuzz.relational.algebra import fits
from neurofuzz.relational.facts import Facts
from neurofuzz.relational.term import FALSE, Term

_LONGEST_CHAIN = 24


def lowered_from(term: Term, facts: Facts) -> list[Term] | None:
    """Finite terms s with |term| <= |s| unless the term is NaN, the nearest first. None if the term is zero."""
    if facts.parent and term.depth < facts.floor:
        return lowered_from(term, facts.parent)
    if term not in facts.lowerings:
        found = None if facts.range(term) == FALSE else _sources(term, facts)
        facts.lowerings[term] = found and found[:_LONGEST_CHAIN]
    return facts.lowerings[term]


def _sources(term: Term, facts: Facts) -> list[Term] | None:
    if term.op == "where":
        chains = [chain for branch, case in facts.cases(term) if (chain := _chain(branch, case)) is not None]
        common = [each for each in chains[0] if all(each in chain for chain in chains[1:])] if chains else None
        return common and [each for each in common if facts.range(each).is_finite]
    operand = _kept_operand(term, facts)
    chain = _chain(operand, facts) if operand else []
    # Rounding may go up, but not past a number that the format holds. Integers are rounded towards zero.
    rounds = term.op in ("mul", "div", "round") and not term.format.is_integer
    return chain and [each for each in chain if not rounds or fits(each, term.format)]


def _chain(term: Term, facts: Facts) -> list[Term] | None:
    earlier = lowered_from(term, facts)
    if earlier is None:
        return None
    return [] if term.op == "constant" or not facts.range(term).is_finite else [term, *earlier]


def _kept_operand(term: Term, facts: Facts) -> Term | None:
    """The operand whose magnitude the term's exact value does not exceed."""
    if term.op in ("abs", "neg", "round"):
        return term.args[0]
    if term.op not in ("mul", "div", "min", "max") or len(term.args) != 2:
        return None
    for one, other in (term.args, term.args[::-1])[: 1 if term.op == "div" else 2]:
        by = facts.range(other)
        shrinks = {"mul": by.most <= 1, "div": by.least >= 1, "min": by.low >= 0, "max": by.high <= 0}[term.op]
        if shrinks and one.op != "constant" and not by.may_be_nan and facts.range(one).is_finite:
            return one
    return None
