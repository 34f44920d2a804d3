"""Loads the target of a stored run, and gives a target other seeds or one patient."""

from pathlib import Path

from neurofuzz.devices.cells import name_key
from neurofuzz.errors import InputError, OptionError, for_option, located, suggest
from neurofuzz.files import user_path
from neurofuzz.space.labels import FROM_FOLDERS
from neurofuzz.space.mutators.ordinary import main_input
from neurofuzz.space.seeds import first_clips_only
from neurofuzz.store.manifest import Manifest
from neurofuzz.target import loading
from neurofuzz.target.target import Target


def target_of(manifest: Manifest) -> Target:
    """Load a run's target as its file now stands or, if that is gone, as the run recorded it."""
    if manifest.model_is_live:
        raise InputError("this run's model was a Python object. Pass its target again.")
    try:
        target = _loaded(manifest)
    except InputError:
        if earlier := _with_first_clips(manifest):
            return earlier
        raise
    return target if len(target.space.seeds) == manifest.seeds else _with_first_clips(manifest) or target


def _with_first_clips(manifest: Manifest) -> Target | None:
    """Load the target as a run had it whose recordings each gave one seed, if this is such a run."""
    if not any(each.layout and (each.seeds or each.rows) for each in manifest.spec.inputs.values()):
        return None
    token = first_clips_only.set(True)
    try:
        target = _loaded(manifest)
    except InputError:
        return None
    finally:
        first_clips_only.reset(token)
    return target if target.hashes()["seeds"] == manifest.hashes["seeds"] else None


def _loaded(manifest: Manifest) -> Target:
    if manifest.target_file and Path(manifest.target_file).is_file():
        target = with_patient(loading.load(manifest.target_file), manifest.options.get("patient"))
        return with_seeds(target, manifest.options.get("data"))
    with located(manifest.target_file or "the run's target"):
        return loading.build(manifest.spec, Path(manifest.folder))


def with_patient(target: Target, patient: str | None) -> Target:
    """Return the target for this one patient, if one is named."""
    if patient is None:
        return target
    if not (target.spec.patients and target.space.cohort):
        raise OptionError("patient", "the target has no patients. Add [patients] to it, or leave this out.")
    if name_key(patient) not in map(name_key, target.space.cohort.ids):
        raise OptionError("patient", f"there is no patient '{patient}'. {suggest(patient, target.space.cohort.ids)}")
    spec = target.spec.model_copy(update={"patients": target.spec.patients.model_copy(update={"only": [patient]})})
    return target if spec == target.spec else loading.build(spec, target.folder, target.path, target.live)


def with_seeds(target: Target, data: str | None) -> Target:
    """Return the target with `data`, if there is any, as the seeds of its main input."""
    if data is None:
        return target
    name = main_input(target.space).name
    main = target.spec.inputs[name]
    if main.rows or main.columns or main.labels not in (None, FROM_FOLDERS):
        tied = "a table of rows" if main.rows or main.columns else "labels that belong to its seeds"
        raise OptionError("data", f"the input '{name}' has {tied}. Name the data in the target file instead.")
    seeded = main.model_copy(update={"seeds": str(user_path(Path.cwd(), data))})
    spec = target.spec.model_copy(update={"inputs": target.spec.inputs | {name: seeded}})
    with for_option("data"):
        return loading.build(spec, target.folder, target.path, target.live)
