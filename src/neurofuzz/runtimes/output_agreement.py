"""Writes the target of a comparison: ordinary limits which say that other back ends give what the model gives."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.files.validation import validate
from neurofuzz.limits import units
from neurofuzz.limits.limit import FAILED, PHYSICAL, TRACE, Limit
from neurofuzz.limits.renaming import renamed
from neurofuzz.target.results import Results
from neurofuzz.target.schema import ComparisonSpec, LimitSpec, SignalSpec, TargetSpec
from neurofuzz.target.target import Target

# Any two float32 runtimes straddle a bound somewhere. Below this share of a signal's size, that is rounding.
ROUNDING = 1e-4


def agreement_spec(target: Target, backends: Mapping[str, ComparisonSpec], tolerance: float, notes: str) -> TargetSpec:
    """A target whose limits are that each back end keeps the same limits, and stays within `tolerance`."""
    writer = _AgreementWriter(target)
    verdicts: dict[str, Any] = {}
    gaps: dict[str, Any] = {}
    for backend in backends:
        names = writer.copy_signals(backend)
        shares = writer.gaps(backend, names)
        verdicts |= dict(writer.verdicts(backend, names))
        gaps |= {
            f"{backend}.{name}": {"holds": f"{gap} <= {tolerance!r} * {size}"} for name, (gap, size) in shares.items()
        }
    keys = target.spec.as_written()
    keys["model"] = keys.get("model", {}) | {
        "against": {n: r.model_dump(exclude_none=True) for n, r in backends.items()}
    }
    keys |= {
        "name": f"{target.name} against {', '.join(backends)}",
        "notes": f"{notes} {target.spec.notes}".strip(),
        "signals": writer.signals,
        "limits": verdicts | gaps,
        # A gap far below its bound is the hoped-for result, and no sign of a wrong unit.
        "checks": {"quiet": True},
    }
    return validate(TargetSpec, keys)


class _AgreementWriter:
    """Writes the signals and limits that compare a back end's outputs with the model's."""

    def __init__(self, target: Target) -> None:
        self.target, self.nodes = target, target.limits.signals
        self.signals: dict[str, Any] = dict(target.spec.as_written().get("signals", {}))
        outputs = {name: array for name, array in target.runner.fingerprint.items() if name not in (FAILED, TRACE)}
        probed = Results(target.limits, target.runner.probes, outputs)
        self.varying = [name for name, node in self.nodes.items() if node.sources.intersection(outputs)]
        # For each measured signal: its form with a sign, and its size.
        self.compared: dict[str, tuple[str, str]] = {}
        for name in list(self.varying):
            if (spec := target.spec.signals[name]).source:
                self._compare(name, spec, probed.signal(name))
        if not self.compared:
            for output, array in outputs.items():
                name = self._define(f"output_{_identifier(output)}", {"from": output, "unit": "1"})
                self.varying.append(name)
                self._compare(name, SignalSpec.model_validate(self.signals[name]), array.astype(float))

    def _compare(self, name: str, spec: SignalSpec, probed: np.ndarray) -> None:
        signed = name
        # A current is read as its magnitude, which would hide a flipped sign.
        if units.parse_unit(spec.unit or "1").dimension in units.MAGNITUDES and not spec.signed:
            signed = self._define(f"{name}_signed", self.signals[name] | {"signed": True})
            self.varying.append(signed)
        peaks = np.nan_to_num(abs(probed), posinf=0).reshape(len(probed), -1).max(1)
        usual = float(f"{np.median(peaks) or peaks.max() or 1:.3g}")
        floor = self._define(f"{name}_usual", {"value": usual, "unit": spec.unit})
        size = self._define(f"{name}_size", {"value": f"max({_peak(signed, spec.rate)}, {floor})", "signed": True})
        self.compared[name] = signed, size

    def copy_signals(self, backend: str) -> dict[str, str]:
        """Returns the new name of each."""
        names = {name: f"{name}_{_identifier(backend)}" for name in self.varying}
        for name, copy in names.items():
            keys = dict(self.signals[name])
            if name in self.nodes and self.nodes[name] in self.target.limits.timings:
                keys["signed"] = True
            if "from" not in keys:
                self._define(copy, keys | {"value": renamed(keys["value"], names)})
                continue
            # Signed, and by way of a pure number, or `physical` would take a duration of -1e-8 ms for a finding.
            unit, signed = keys.pop("unit"), keys.pop("signed", False)
            raw = self._define(f"{copy}_raw", keys | {"from": f"{backend}.{keys['from'].strip()}", "unit": "1"})
            self._define(copy, {"value": raw, "unit": unit, "signed": signed})
        return names

    def gaps(self, backend: str, names: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        """Each signal's gap and size. Also defines the largest gap of all, as a share."""
        shares, gaps = [], {}
        for name, (signed, size) in self.compared.items():
            difference = f"{names[signed]} - {signed}"
            gaps[name] = f"abs({difference})", size
            shares.append(f"{_peak(difference, self.signals[name].get('rate'))} / {size}")
        largest = shares[0]
        for share in shares[1:]:
            largest = f"max({largest}, {share})"
        self._define(_gap(backend), {"value": largest})
        return gaps

    def verdicts(self, backend: str, names: Mapping[str, str]) -> Iterator[tuple[str, dict[str, Any]]]:
        """For each limit: the backend breaks it where the model keeps it, and the other way round."""
        for limit in self.target.limits.stated:
            own = units.plain_symbols(limit.text)
            if limit.name not in self.target.spec.limits or (theirs := renamed(own, names)) == own:
                continue
            spec: LimitSpec = self.target.spec.limits[limit.name]
            for verb, kept, other in (("breaks", own, theirs), ("hides", theirs, own)):
                holds = _implication(limit, f"({kept}) and {_gap(backend)} > {ROUNDING!r}", other)
                yield f"{backend}.{verb}_{limit.name}", {"holds": holds, "exact": spec.exact}
        timings = [name for name in self.compared if self.nodes[name] in self.target.limits.timings]
        clauses = [
            f"not ({name} >= 0 and {names[name]} < -{ROUNDING!r} * {self.compared[name][1]})" for name in timings
        ]
        if clauses:
            every = (
                f"all(all({c}))" if self.nodes[n].frame else f"all({c})" for n, c in zip(timings, clauses, strict=True)
            )
            yield f"{backend}.breaks_{PHYSICAL}", {"holds": " and ".join(every)}

    def _define(self, name: str, keys: dict[str, Any]) -> str:
        if name in self.signals:
            raise InputError(f"signals.{name}: comparing runtimes needs this name. Rename the signal.")
        self.signals[name] = keys
        return name


def _implication(limit: Limit, premise: str, conclusion: str) -> str:
    """A plain ceiling stays a ceiling, so that a finding says how far over it is."""
    node, sides = limit.comparison, _around_ceiling(conclusion)
    if node and sides and node.args[1].op == "constant" and (node.args[1].detail > 0).all() and limit.is_upper_bound:
        return f"where({premise}, {sides[0].strip()}, 0) {sides[1]}"
    return f"not ({premise}) or ({conclusion})"


def _around_ceiling(text: str) -> tuple[str, str] | None:
    outermost = (
        m.start() for m in re.finditer("<", text) if text.count("(", 0, m.start()) == text.count(")", 0, m.start())
    )
    place = next(outermost, None)
    return None if place is None else (text[:place], text[place:])


def _peak(expression: str, rate: str | None) -> str:
    """Over time, a reduction keeps the frames, so it takes two."""
    return f"max(max(abs({expression})))" if rate else f"max(abs({expression}))"


def _gap(backend: str) -> str:
    return f"gap_{_identifier(backend)}"


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)
