import re
import subprocess
import sys
from importlib import import_module

import pytest
import yaml
from bs4 import BeautifulSoup

import neurofuzz as nf
from neurofuzz.jobs import registry
from tests.docs.examples import PAGES, ROOT


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return folder


def test_every_page_is_in_the_nav():
    nav = re.findall(r"[\w/-]+\.md", str(yaml.safe_load((ROOT / "mkdocs.yml").read_text())["nav"]))
    assert sorted(nav) == sorted(page.relative_to(ROOT / "docs").as_posix() for page in PAGES[1:])


def test_the_site_is_strictly_built_loads_nothing_from_other_hosts_and_has_every_public_name(site):
    for page in site.rglob("*.html"):
        assert not re.findall(r"""<(?:script|link|img|iframe)\b[^>]*=["'](?:https?:)?//[^>]*""", page.read_text()), page
    reference = BeautifulSoup((site / "api" / "index.html").read_text(), "html.parser")
    documented = {heading["id"].rpartition(".")[2] for heading in reference.select("h3.doc-heading")}
    packages = [nf, *(import_module(job.package) for job in registry.JOBS.values())]
    assert {name for package in packages for name in getattr(package, "__all__", ())} <= documented
