"""The [limits] table of a target, turned into trees over its signals."""

from collections.abc import Mapping

from neurofuzz.devices.building import build_device
from neurofuzz.devices.electrode_table import SIZES
from neurofuzz.errors import InputError, located, suggest
from neurofuzz.limits import parser, polarity, tree, units
from neurofuzz.limits.device import Device
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.functions import LimitFunctions, require_area
from neurofuzz.limits.limit import BUILT_IN, COMPLETES, FAILED, TRACE, Limit, Limits
from neurofuzz.limits.presets import PRESETS
from neurofuzz.limits.tree import Expression
from neurofuzz.models.base import Arrays
from neurofuzz.target.function_limits import function_limit, with_return_type
from neurofuzz.target.patients import patient_signals
from neurofuzz.target.schema import LimitSpec, TargetSpec
from neurofuzz.target.signals import Shapes, build_signals

MOST_SITES = 200_000
LABEL = tree.OF_SEED + "label"


def build_limits(spec: TargetSpec, outputs: Shapes, seeds: int = 0) -> Limits:
    """The limits of a model whose outputs have these shapes. `spec` has its device resolved, so this reads no file."""
    outputs = {name: shape for name, shape in outputs.items() if name not in (FAILED, TRACE)}
    device, library, names, signals = _scope(spec, outputs)
    if not spec.limits and not spec.checks.only_errors:
        raise InputError(
            'limits: there are no limits. Add one under [limits], as in current = "sum(amplitude) <= 6 mA". '
            "To look only for NaN and crashes, set only_errors = true under [checks]."
        )
    stated = []
    for name, limit in spec.limits.items():
        with located(f"limits.{name}"):
            if name in BUILT_IN or (name == COMPLETES and spec.judges_failures):
                raise InputError("this limit always applies, and its name is taken. Choose another.")
            stated.append(_limit(name, limit, names | signals, library, spec, seeds))
            if sum(each.sites for each in stated) > MOST_SITES:
                raise InputError(f"this is over the limit of {MOST_SITES:,} sites. Bound a max(...) instead.")
    if stated and not any(limit.tree and limit.tree.sources.intersection(outputs) for limit in stated):
        raise InputError("limits: none of them reads an output of the model. Use a signal that has 'from'.")
    if spec.judges_failures:
        completes = tree.binary("<=", tree.source(FAILED, ()), tree.constant(0))
        stated.append(Limit(COMPLETES, _completion(spec), completes))
    measured = [name for name, signal in spec.signals.items() if signal.source and name not in patient_signals(spec)]
    signed = [name for name, signal in spec.signals.items() if signal.signed]
    return Limits(stated, signals, measured, list(outputs), device, library.on_seeds, signed)


def _completion(spec: TargetSpec) -> str:
    """The text of the limit `completes`."""
    failures = ["exception", *["early end"] * bool(spec.plant and not spec.plant.may_end)]
    *first, last = [*failures, *["crash", "hang", "memory blow-up"] * spec.model.isolate]
    return f"no {', '.join(first)} or {last}" if first else f"no {last}"


def with_return_types(spec: TargetSpec, outputs: Shapes, probes: Arrays) -> TargetSpec:
    """The same target, saying what each of its Python functions returns. `probes` has inputs and outputs by name."""
    limits = dict(spec.limits)
    for name, function in spec.function_limits.items():
        *_, names, signals = _scope(spec, outputs)
        with located(f"limits.{name}"):
            tried = with_return_type(name, function, names | signals, Evaluation(probes))
        limits[name] = limits[name].model_copy(update={"function": tried})
    return spec.model_copy(update={"limits": limits})


def _scope(
    spec: TargetSpec, outputs: Shapes
) -> tuple[Device | None, LimitFunctions, dict[str, Expression], dict[str, Expression]]:
    """What a limit can use: the device, the functions, the device's columns and the label, and the signals."""
    device = build_device(spec.device) if spec.device else None
    library, names = LimitFunctions(device), dict(device.columns if device else {})
    # A patient's own value stands in for the device's, but positions and sizes are used as constants.
    replaced = patient_signals(spec) - {"x", "y", "z", *SIZES}
    names = {name: node for name, node in names.items() if name not in replaced}
    if any(each.labels for each in spec.inputs.values()):
        names["label"] = tree.source(LABEL, ())
    return device, library, names, build_signals(spec, outputs, device, names, library)


def _limit(
    name: str, spec: LimitSpec, names: Mapping[str, Expression], library: LimitFunctions, whole: TargetSpec, seeds: int
) -> Limit:
    if [spec.holds, spec.preset, spec.function].count(None) != 2:
        raise InputError("give either 'holds', with what must hold, or the name of a 'preset'.")
    text, source = (spec.holds or "", spec.source) if spec.preset is None else _preset(spec.preset, names)
    if spec.function:
        text, node = function_limit(name, spec.function, names)
    else:
        node = parser.parse(text, names, library.functions, spec.exact)
        _refuse_idle_parts(node)
        if whole.plant:
            _refuse_totals_of_one(node)
        node = polarity.respecting_signs(node, {*names.values()})
    is_tied = any(source.startswith(tree.OF_SEED) for source in node.sources)
    if whole.patients and len(whole.patients.only or ()) != 1 and node.sources.intersection(library.on_seeds):
        raise InputError(
            "seed(...) is measured once for each seed, so it would compare one patient with another. "
            'Test one patient at a time, with only = "ID" under [patients].'
        )
    if is_tied:
        _require_nearness(whole)
    return Limit(name, text, node, source, seeds if is_tied else 0)


def _refuse_idle_parts(limit: Expression) -> None:
    """Refuses a part of a limit that reads like a check, but could never fail."""
    nodes = list(limit.walk())
    if any(node.op in ("argmax", "argmin") and node.args[0].size == node.size for node in nodes):
        raise InputError("argmax of one value is always 0. For two classes on one output, compare it: score > 0.5")
    bounded = [n for n in nodes if n.op in tree.COMPARISONS and n.args[1].op == "constant" and n.args[0].varies]
    for ceiling in (n for n in bounded if n.args[0].op == "longest" and n.op in ("<=", "<")):
        timed = ceiling.args[0].args[0]
        if ceiling.args[1].detail.min() >= (seconds := timed.shape[0] * (timed.frame or 0)) * (1 - 1e-6):
            raise InputError(f"the sequence lasts only {seconds:.4g} s, so this could never be broken. Lengthen it.")
    for floor in (n for n in bounded if n.unit.dimension in units.MAGNITUDES and (n.args[1].detail < 0).all()):
        value, depth = floor.args[0], -floor.args[1].detail.max()
        # In -5 uA <= x <= 5 uA, the ceiling on the magnitude does the floor's work.
        ceilings = (n.args[1].detail for n in bounded if n.args[0] is value)
        if value.never_negative and not any(((ceiling > 0) & (ceiling <= depth)).all() for ceiling in ceilings):
            raise InputError("this compares a magnitude with a negative bound. Give the signal signed = true.")


def _refuse_totals_of_one(limit: Expression) -> None:
    """An action of shape [1] would be added up within each step, where the user means over the episode."""
    for node in limit.walk():
        if node.op in ("sum", "count") and node.frame and node.args[0].size == node.size:
            raise InputError(
                f"{node.op}(...) here covers just one value, at each step. To cover the whole episode, "
                'drop that axis from the signal, as in from = "action[:, 0]".'
            )


def _preset(name: str, names: Mapping[str, Expression]) -> tuple[str, str]:
    if name not in PRESETS:
        raise InputError(f"there is no preset '{name}'. {suggest(name, PRESETS)}")
    preset = PRESETS[name]
    if "area" in names:
        require_area(names["area"], f"the preset '{name}'", preset.least_area, preset.most_area)
    elif "area" in preset.holds or preset.least_area:
        raise InputError(f"the preset '{name}' needs the electrodes' size. Give the device an area or a radius.")
    # The sources bound a pulse's size, whichever way it goes.
    is_signed = "amplitude" in names and not names["amplitude"].never_negative
    holds = preset.holds.replace("amplitude", "abs(amplitude)") if is_signed else preset.holds
    return holds, f"{preset.source}. For {preset.valid_for}."


def _require_nearness(spec: TargetSpec) -> None:
    """Far enough from its seed, any input has another label, and that would be no finding."""
    seeded = {name: each for name, each in spec.inputs.items() if each.seeds}
    loose = [name for name, each in seeded.items() if not (each.within or each.natural)]
    if loose or not seeded:
        where = f"inputs.{loose[0]}" if loose else "an input, with its 'seeds'"
        raise InputError(
            f"this is tied to the seed, so inputs must stay near it. Set 'within' or 'natural' on {where}."
        )
