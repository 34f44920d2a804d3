"""Finds the Python and TOML examples in the README and the docs, and what each page needs in order to run them."""

import re
import shutil
import textwrap
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from tests.support import DEMO

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^( *)(```+|~~~+) *(\w*).*\n((?s:.*?))^\1\2 *$", re.MULTILINE)
LANGUAGES = {"py": "python", "python3": "python", "pycon": "python"}


@dataclass(frozen=True)
class Example:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def examples(page, language):
    text, found = page.read_text(encoding="utf-8"), []
    for fence in FENCE.finditer(text):
        name = fence[3].lower()
        line = text.count("\n", 0, fence.start(4)) + 1
        found.append(Example(page, line, LANGUAGES.get(name, name), textwrap.dedent(fence[4])))
    return [each for each in found if each.language == language]


def setting(page, name, default):
    """Return a name from the page's module in tests/docs/pages, if there is such a module and it has that name."""
    module = f"tests.docs.pages.{page.stem.lower().replace('-', '_')}"
    return getattr(import_module(module), name, default) if find_spec(module) else default


def furnish(folder, page):
    """Write the files that the page's examples name, and return the variables that they take as given."""
    shutil.copytree(DEMO, folder, dirs_exist_ok=True)
    shutil.copy(DEMO / "retina.onnx", folder / "encoder.onnx")
    (folder / "encoder.toml").write_text((DEMO / "retina.toml").read_text().replace("retina.onnx", "encoder.onnx"))
    shutil.copytree(DEMO / "seeds", folder / "pictures")
    return setting(page, "prepare", lambda folder: None)(folder) or {}


def merged(whole, fragment):
    """Add a fragment's keys to a whole target. A fragment's `[model]` that names a model replaces the other's."""
    if fragment.get("model", {}).keys() & {"path", "python", "pulse2percept"}:
        whole = whole | {"model": {}}
    tables = {name: whole.get(name, {}) | keys for name, keys in fragment.items() if isinstance(keys, dict)}
    for name, keys in fragment.get("inputs", {}).items():
        if "shape" not in keys:
            tables["inputs"][name] = whole["inputs"].get(name, {}) | keys
    return whole | fragment | tables
