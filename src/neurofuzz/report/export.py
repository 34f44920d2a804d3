"""A run's findings, for other programs."""

import mimetypes
import re
from pathlib import Path

import numpy as np

from neurofuzz import files
from neurofuzz.errors import InputError
from neurofuzz.space.inputs import file_bytes
from neurofuzz.store.evidence import Evidence, require_writable, write_npz
from neurofuzz.vnnlib import properties

_COUNTEREXAMPLE = ".counterexample"


def export(evidence: Evidence, path: Path) -> int:
    """Write the findings in the form that the suffix of `path` chooses, and return how many."""
    if path.suffix.lower() == _COUNTEREXAMPLE:
        return _counterexample(evidence, path)
    if not path.suffix and any(each.encoded for each in evidence.inputs.values()):
        return _encoded_files(evidence, path)
    arrays = evidence.stacked(evidence.findings)
    if any(limit.seeds for limit in evidence.limits.stated):
        seeds = {
            "seed": np.array([finding.seed for finding in evidence.findings], np.int64),
            "seed_name": np.array([finding.seed_name for finding in evidence.findings], np.str_),
        }
        arrays |= {name + "_" * (name in arrays): column for name, column in seeds.items()}
    if evidence.patient_names:
        arrays.setdefault("patient_id", np.array([finding.patient for finding in evidence.findings], np.str_))
    write_npz(path, arrays)
    return len(evidence.findings)


def _counterexample(evidence: Evidence, path: Path) -> int:
    require_writable(path, _COUNTEREXAMPLE)
    limit = evidence.summary.limits.get(properties.PROPERTY)
    if limit is None:
        raise InputError(f"{path}: only a run of a VNN-LIB property has a counterexample. Name a .npz file.")
    breaking = (f for f in evidence.findings if f.results.score[0, evidence.limits.columns[properties.PROPERTY]] > 1)
    finding = next(breaking, None)
    if finding:
        outputs = {name: finding.outputs[name] for name in evidence.limits.outputs}
        files.write_text(path, properties.counterexample(finding.inputs, outputs))
    else:
        files.write_text(path, "unsat\n" if limit.verdict == "proved" else "unknown\n")
    return int(finding is not None)


def _encoded_files(evidence: Evidence, folder: Path) -> int:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already, and is left as it is. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for finding in evidence.findings:
        suffix = Path(finding.seed_name).suffix
        suffix = suffix if suffix.lower() in mimetypes.types_map else ".bin"
        for name in (name for name, each in evidence.inputs.items() if each.encoded):
            stem = re.sub(r"\W", "_", name)
            (folder / f"{finding.test}-{stem}{suffix}").write_bytes(file_bytes(finding.inputs[name]))
    return len(evidence.findings)
