"""A small cohort whose true worst cases are known, in each form that a clinic may keep it."""

import csv

import numpy as np
import openpyxl
import tomli_w
import torch

from tests.support import export_onnx

ELECTRODES = 4
# Each patient's scale, and their thresholds in uA. The encoder reaches 100 uA times the scale on every electrode.
PATIENTS = {
    "P02": (0.53, [41.5, 45.25, 50.75, 60.125]),
    "P07": (0.71, [80.5, 90.5, 25.357, 70.5]),
    "P10": (1.37, [91.5, 95.5, 99.5, 88.5]),
}
WORST = {name: 100 * scale / (2 * min(thresholds)) for name, (scale, thresholds) in PATIENTS.items()}
WIDE = [
    ["Patient", "Scale", *(f"Thr E{number} (µA)" for number in range(1, 5))],
    *([name, scale, *thresholds] for name, (scale, thresholds) in PATIENTS.items()),
]
LONG = [
    ["Patient", "Scale", "Electrode", "Threshold (µA)"],
    *(
        [name, scale, f"E{number}", threshold]
        for name, (scale, thresholds) in PATIENTS.items()
        for number, threshold in enumerate(thresholds, 1)
    ),
]


class Encoder(torch.nn.Module):
    def __init__(self, peak=100.0):
        super().__init__()
        self.peak = peak

    def forward(self, x, fit):
        # Largest inside the range, where no extreme input is.
        return self.peak * fit * torch.relu(1 - 2 * (x - 0.7).abs())


def write_model(path, peak=100.0):
    return export_onnx(Encoder(peak), path, (ELECTRODES,), (1,), names=("x", "fit"))


def write_csv(path, rows, delimiter=","):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def keys_for(model, table, columns="Thr *", patients=None, signals=None, limits=None, **tables):
    return {
        "format": 1,
        "model": {"path": str(model)},
        "patients": {"table": str(table), "id": "Patient", **(patients or {})},
        "inputs": {"x": {"shape": [ELECTRODES], "range": [0, 1]}, "fit": {"shape": [1], "columns": ["scale"]}},
        "signals": {
            "amplitude": {"from": "output", "unit": "uA"},
            "threshold": {"columns": columns, "unit": "uA"},
            **(signals or {}),
        },
        "limits": limits or {"comfort": "amplitude <= 2 * threshold"},
        **tables,
    }


def write_target(folder, model, rows=WIDE, name="target.toml", **changes):
    write_csv(folder / f"{name}.csv", rows)
    (folder / name).write_text(tomli_w.dumps(keys_for(model, f"{name}.csv", **changes)))
    return folder / name


def assert_no_mixing(findings):
    assert findings
    for finding in findings:
        scale, thresholds = PATIENTS[finding.patient]
        np.testing.assert_allclose(finding.inputs["fit"], [scale], 1e-6)
        np.testing.assert_allclose(finding.signal("threshold"), thresholds, 1e-6)
