import tomllib

import tomli_w

from tests.docs.examples import merged
from tests.patients.cohorts import write_workbook

ROWS = [
    ["Patient", "rho", "lambda", "Threshold (µA)", "Most current (mA)"],
    ["P01", 0.45, 24, 95, 4],
    ["P02", 0.55, 36, 40, 3.5],
]
KEYS = {
    "patients": {"table": "cohort.xlsx", "id": "Patient"},
    "inputs": {"patient": {"shape": [2], "columns": ["rho", "lambda"]}},
}


def prepare(folder):
    write_workbook(folder / "cohort.xlsx", Patients=ROWS)
    whole = tomllib.loads((folder / "retina.toml").read_text())
    (folder / "cohort.toml").write_text(tomli_w.dumps(merged(whole, KEYS)))


def check(variables):
    assert list(variables["run"].summary.patients) == ["P01", "P02"]
