"""Runs every Python and TOML example in the README and the docs.

Each starts in a folder with the demo's files, with the demo's retina again as `encoder.onnx` and `encoder.toml`, and
with its seeds again as `pictures`. A page that needs more has a module of its name in `pages`, with any of:

- `prepare(folder)`: writes other files, and may return a dict of variables that the Python examples take as given.
- `BASES`: {text in a TOML fragment: the target file or dict that it is added to}. The default is `retina.toml`.
- `check(variables)`: asserts on what the Python examples left, and calls any function that they only define.
"""

import inspect
import tomllib
from pathlib import Path

import pytest

import neurofuzz as nf
from neurofuzz.jobs.options import JobOptions
from tests.docs.examples import PAGES, ROOT, examples, furnish, merged, setting

CAPS = {"tests": 400, "models": 3, "rounds": 1}
MOST_SECONDS = 30  # only a guard: jobs end by their count of tests


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch, tmp_path):
    """Cap the budget of every job, once the options that the example gives have been checked."""
    parse = JobOptions.parse.__func__

    def capped(cls, given):
        options = parse(cls, given)
        applies = CAPS.keys() & cls.model_fields.keys() - {"models" if options.target else "tests"}
        caps = {name: min(getattr(options, name) or CAPS[name], CAPS[name]) for name in applies}
        return options.model_copy(update=caps | ({"time": min(options.time, MOST_SECONDS)} if options.time else {}))

    monkeypatch.setattr(JobOptions, "parse", classmethod(capped))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def run_python(page, folder, request):
    """Run a page's examples in order, in one namespace, and then any pytest test that they define."""
    variables = {"__name__": "__main__", "__file__": str(folder / "example.py"), **furnish(folder, page)}
    for example in examples(page, "python"):
        exec(compile("\n" * (example.line - 1) + example.text, str(page), "exec"), variables)
    for test in [value for name, value in variables.items() if name.startswith("test_") and callable(value)]:
        test(*map(request.getfixturevalue, inspect.signature(test).parameters))
    setting(page, "check", lambda variables: None)(variables)


def run_toml(example, folder):
    """Load a target, or a fragment added to a whole target, and search it briefly."""
    furnish(folder, example.page)
    keys = tomllib.loads(example.text)
    if "format" not in keys:
        bases = setting(example.page, "BASES", {})
        base = next((base for words, base in bases.items() if words in example.text), "retina.toml")
        keys = merged(base if isinstance(base, dict) else tomllib.loads(Path(base).read_text()), keys)
    return nf.fuzz(nf.load(keys), tests=16)


@pytest.mark.parametrize("page", [each for each in PAGES if examples(each, "python")], ids=lambda page: page.name)
def test_python(page, tmp_path, request):
    if page.name == "web-api.md":
        # Its one script needs a live service, so the service's own tests run it.
        assert len(examples(page, "python")) == 1
        assert any(page.name in test.read_text() for test in (ROOT / "tests" / "web").glob("test_*.py"))
    else:
        run_python(page, tmp_path, request)


@pytest.mark.parametrize("example", [each for page in PAGES for each in examples(page, "toml")], ids=str)
def test_toml(example, tmp_path):
    summary = run_toml(example, tmp_path).summary
    assert summary.status == "finished"
    assert summary.tests > 0


@pytest.mark.parametrize(
    ("language", "text", "error"),
    [
        ("python", "import neurofuzz\nneurofuzz.fuzz('retina.toml', tests=-1)", nf.InputError),
        ("py", "def test_it(tmp_path):\n    assert not tmp_path", AssertionError),
        ("toml", '[limits]\ncharge = "amplitude <= 250 nC"', nf.InputError),
        ("toml", "[inputs.image]\nwithn = 0.1", nf.InputError),
    ],
)
def test_a_wrong_example_fails(language, text, error, tmp_path, request):
    page = tmp_path / "wrong.md"
    page.write_text(f"```{language}\n{text}\n```\n")
    with pytest.raises(error):
        run_toml(*examples(page, "toml"), tmp_path) if language == "toml" else run_python(page, tmp_path, request)
