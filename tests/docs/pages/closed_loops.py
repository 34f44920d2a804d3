import shutil

from tests.docs.examples import ROOT

BASES = {"[plant.sensing]": "beta.toml", "implies": "beta.toml"}


def prepare(folder):
    shutil.copytree(ROOT / "examples" / "closed_loop", folder, dirs_exist_ok=True)
