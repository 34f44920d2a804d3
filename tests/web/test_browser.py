"""The whole way in Chromium, and the slips that people make there."""

import os
import re
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import neurofuzz as nf
from tests.web import samples
from tests.web.browser import WAIT, Visit
from tests.web.harness import PASSWORD, Service, program, until

DEMO = Path(nf.__file__).parent / "demo"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(tmp_path, browser):
    """A service of its own, which has no account yet."""
    with Service(tmp_path) as service:
        yield service, Visit(browser, service)


@pytest.fixture
def user(browser, service, ada):
    (user := Visit(browser, service)).go("/")
    user.sign_in("ada")
    user.sees("New project")
    yield user
    user.page.context.close()


def test_from_the_first_account_to_the_report(visit, tmp_path):
    service, user = visit
    create_the_first_account(service, user)
    upload_a_model(user, tmp_path)
    describe_the_target(user)
    watch_a_search(user)
    browse_the_findings(user)
    read_the_report(user, tmp_path)
    compare_with_a_second_search(user)
    share_with_a_viewer(service, user)


def create_the_first_account(service, user):
    user.page.goto(service.url)
    user.sees("no account yet", "no-account")
    user.page.goto(service.setup_link)
    user.fill(username="Ada", new_password1="password123", new_password2="password123")
    user.press("Create account")
    user.sees("too common", "setup")
    user.fill(new_password1=PASSWORD, new_password2=PASSWORD)
    user.press("Create account")
    user.press("ada")
    user.press("Sign out")
    user.fill(username="ada", password="not the password")
    user.press("Sign in")
    user.sees("don't match", "sign-in")
    user.fill(password=PASSWORD)
    user.press("Sign in")
    user.sees("No projects yet", "projects-empty")


def upload_a_model(user, folder):
    user.fill(name="Retinal implant", description="Encoders for the 10 × 10 array")
    user.press("Create project")
    user.sees("in three steps", "overview-empty")
    user.press("Upload a model")
    user.sees("No files yet", "files-empty")
    (folder / "broken.onnx").write_bytes(b"not a model")
    user.page.get_by_label("Files", exact=True).set_input_files(folder / "broken.onnx")
    user.press("Upload")
    user.sees("Nothing from broken.onnx was added", "files-refused")
    (folder / "seeds.zip").write_bytes(samples.zipped({p.name: p.read_bytes() for p in (DEMO / "seeds").iterdir()}))
    user.page.get_by_label("Files", exact=True).set_input_files([DEMO / "retina.onnx", folder / "seeds.zip"])
    user.press("Upload")
    user.sees("16 .png files", "files")


def describe_the_target(user):
    page = user.page
    user.press("New target")
    user.sees("Give each input its bounds", "target-draft")
    image, patient = (page.get_by_role("group", name=name) for name in ("image", "patient"))
    expect(image.get_by_label("Shape")).to_have_value("32, 32, 1")
    for group, low, high in ((image, "0", "1"), (patient, "0,4", "0.6, 40")):
        group.get_by_label("Lowest").fill(low)
        group.get_by_label("Highest").fill(high)
    image.get_by_label("Layout").select_option("HWC")
    image.get_by_role("combobox", name="Seeds").select_option("seeds")
    for row, (name, unit) in enumerate((("frequency", "Hz"), ("amplitude", "uA"), ("phase", "ms"))):
        expect(page.get_by_label("From the output").nth(row)).to_have_value(f"stimulus[:, {row}]")
        page.get_by_label("Signal name").nth(row).fill(name)
        page.get_by_label("Unit").nth(row).fill(unit)
    limits = {
        "charge": "amplitude * phase <= 250 uA",
        "current": "sum(amplitude) <= 4 mA",
        "pulse": "2 * phase * frequency <= 1",
    }
    for row, (name, holds) in enumerate(limits.items()):
        if row:
            user.press("Add a limit")
        page.get_by_label("Limit name").nth(row).fill(name)
        page.get_by_label("Must hold").nth(row).fill(holds)
    user.press("Save and dry-run")
    user.sees("could be read two ways", "target-not-saved")
    expect(patient.get_by_label("Lowest")).to_be_focused()
    patient.get_by_label("Lowest").fill("0.4, 20")
    user.press("Save and dry-run")
    user.sees("A charge can't be compared with a current", "target-wrong-unit")
    expect(page.get_by_label("Must hold").first).to_have_attribute("aria-invalid", "true")
    page.get_by_label("Must hold").first.fill("amplitude * phase <= 250 nC")
    user.press("Save and dry-run")
    user.sees("on 16 seeds", "target")
    expect(page.locator("#dry-run tr", has_text="charge")).to_contain_text("nC")
    user.press("Target file")
    user.sees("The same file as on the command line", "target-file")
    with page.expect_download() as exported:
        user.press("Export")
    assert 'charge = "amplitude * phase <= 250 nC"' in exported.value.path().read_text()


def watch_a_search(user):
    page = user.page
    user.press("Start a job")
    user.press("Search .*")
    user.fill(tests="a lot")
    user.press("Start")
    user.sees("is not a whole number", "start")
    user.fill(tests="100,000,000")
    page.get_by_label("Strategy").select_option("vo-kmvp")
    page.get_by_label("blur").check()
    user.press("Start")
    user.sees("Latest worst findings")
    expect(page.locator("#tests")).not_to_have_text(page.locator("#tests").inner_text(), **WAIT)
    expect(page.get_by_role("img", name="Coverage over tests")).to_be_visible(**WAIT)
    user.sees("of its budget", "job-running")
    if os.environ.get("SCREENSHOTS"):
        user.press("Queue")
        user.sees("Search 1 of retina", "queue")
        page.go_back()
    user.press("Cancel")
    user.sees("It was cancelled", "job-cancelled")
    expect(page.get_by_role("img", name="Worst ratio over tests")).to_be_visible()


def browse_the_findings(user):
    page = user.page
    user.press("Findings")
    user.sees("worst first", "findings")
    user.press("charge")
    place = page.locator("tbody .text-secondary").first.inner_text().removeprefix("on ")
    page.locator(".tip").nth(int(place.split()[1])).click()
    page.wait_for_url(re.compile("site="))
    assert set(page.locator("tbody span.text-secondary").all_inner_texts()) == {f"on {place}"}
    user.sees("worst first", "findings-electrode")
    page.locator("tbody a").first.click()
    user.sees("confirmed alone", "finding")
    assert page.locator(".pictures img").first.evaluate("image => image.naturalWidth") == 32


def read_the_report(user, folder):
    page = user.page
    user.press("Download")
    user.sees("Everything, with the model and seeds", "downloads")
    with page.expect_download() as download:
        page.get_by_text("run.zip").click()
    zipfile.ZipFile(download.value.path()).extractall(folder / "downloaded")
    run = nf.Run(folder / "downloaded" / "run")
    assert run.summary.limits["charge"].verdict == "violated"
    assert list(run.manifest.settings.search.mutations) == ["blur"]
    user.press("Open the report")
    user.sees("neurofuzz run")
    user.sees(str(run.problems[0].worst))
    assert page.locator("html").evaluate("() => origin") == "null"
    page.go_back()


def compare_with_a_second_search(user):
    user.press("Compare")
    user.sees("Nothing to compare yet", "compare-empty")
    user.press("retina")
    user.page.get_by_label("Must hold").first.fill("amplitude * phase <= 280 nC")
    user.press("Save and dry-run")
    user.press("Start a job")
    user.press("Search .*")
    user.fill(tests="5000")
    user.page.get_by_label("Black box").check()
    user.press("Start")
    user.sees("Open the report", "job-finished")
    user.press("Compare")
    user.sees("reworded", "compare")
    user.sees('+charge = "amplitude * phase <= 280 nC"')
    user.press("Retinal implant")
    user.sees("Search 2", "overview")


def share_with_a_viewer(service, user):
    page, project = user.page, user.page.url
    user.press("People")
    user.fill(username="grace")
    user.press("Invite")
    user.sees("Send this link to grace", "people")
    link = page.get_by_label("The link").input_value()
    page.goto(project + "/settings")
    user.fill(user="grace")
    user.press("Add member")
    user.sees("grace is now among the viewers", "members")
    page.goto(service.url + "/account")
    user.fill(name=MARKUP)
    user.press("New token")
    user.sees(MARKUP, "account")
    page.goto(link)
    user.fill(new_password1=PASSWORD, new_password2=PASSWORD)
    user.press("Set password")
    user.sees("Search 2 of retina", "projects")
    user.press("Retinal implant")
    user.press("retina")
    user.sees("on 16 seeds", "target-viewer")
    expect(page.get_by_label("Must hold").first).to_be_disabled()
    expect(page.get_by_text("Start a job")).to_have_count(0)
    page.goto(page.url + "/start")
    user.sees("your role is viewer", "forbidden")
    page.goto(service.url + "/nowhere")
    user.sees("There is nothing here", "not-found")


def test_an_edit_is_kept_through_a_sign_in(user, ada):
    user.go(target := ada.tiny_target()[1])
    user.page.get_by_label("Must hold").first.fill("amplitude <= 123 uA")
    user.page.context.clear_cookies()
    user.press("Save and dry-run")
    user.sees("What you sent is kept", "signed-out")
    user.sign_in("ada")
    user.sees("Do the values look right")
    expect(user.page.get_by_label("Must hold").first).to_have_value("amplitude <= 123 uA")
    assert "123 uA" in ada.api(target)["text"]


def test_a_double_click_does_one_thing(user, ada, tmp_path):
    user.fill(name="Double")
    user.control("Create project").dblclick(delay=20)
    user.press("Upload a model")
    files = [{"name": name, "mimeType": "text/plain", "buffer": held} for name, held in samples.tiny_files().items()]
    user.page.get_by_label("Files", exact=True).set_input_files(files)
    user.control("Upload").dblclick(delay=20)
    user.sees("ONNX model")
    (project,) = (f"/projects/{each['id']}" for each in ada.api("/projects") if each["name"] == "Double")
    user.go(f"{ada.target(project)}/start?kind=run")
    user.fill(tests="50")
    user.page.get_by_label("Black box").check()
    user.control("Start").dblclick(delay=20)
    user.sees("Search")
    assert len(until(lambda: ada.api(f"{project}/jobs"))) == 1
    assert ada.service.sql(f"SELECT count(*) FROM web_upload WHERE project_id = '{project[10:].replace('-', '')}'") == [
        (1,)
    ]


def test_settings_are_offered_for_the_inputs_of_another_model(user, ada):
    _, target = ada.tiny_target(**{"new.onnx": samples.tiny_model(name="pixels").SerializeToString()})
    user.go(target)
    user.page.get_by_label("Model").select_option("new.onnx")
    user.press("Save and dry-run")
    user.sees("have other names", "target-other-model")
    assert ada.api(target)["text"] == samples.TARGET
    expect(user.page.get_by_label("The settings of x go to")).to_have_value("pixels")
    user.press("Save and dry-run")
    user.sees("Do the values look right")
    assert re.search(r"\[inputs.pixels]\nshape = \[4]\nrange = \[0(.0)?, 1(.0)?]", ada.api(target)["text"])


def test_pictures_are_added_and_removed_and_an_owner_is_asked_about(user, ada):
    project, target = ada.tiny_target(**samples.picture_files())
    user.go(f"{project}/files")
    user.press("seeds/")
    for name, content, words in (
        ("cut.png", samples.noise()[:900], "seeds/cut.png is damaged"),
        ("b.png", samples.noise(), "2 files"),
    ):
        user.page.get_by_label("Files", exact=True).set_input_files(
            {"name": name, "mimeType": "image/png", "buffer": content}
        )
        user.press("Add")
        user.sees(words, "folder")
    expect(user.page.locator(".seeds img").first).to_have_js_property("naturalWidth", 48)
    user.page.get_by_label("Remove seeds/grey.png").click()
    user.sees("1 file,")
    assert ada.settled(target)["dry_run"]["inputs"] == "1 seed"

    ada.invite("partner")
    ada.api(f"{project}/members", {"user": "partner", "role": "owner"})
    user.go(f"{project}/settings")
    user.fill(user="partner")
    user.press("Add member")
    user.sees("partner is already among the owners")
    user.page.get_by_label("Role of partner").select_option("editor")
    user.sees("partner is now among the editors")
    assert user.questions[-1].startswith("partner will no longer be an owner")


def test_a_fix_and_an_estimate_fit_a_phone_and_a_page(user, ada):
    long = "the_peak_current_on_any_one_electrode_of_the_array"
    project, target = ada.tiny_target(**{"tiny.toml": samples.TARGET.replace("peak", long)})
    search, estimate = ada.start(target, **samples.QUICK), ada.start(target, kind="estimate", tests=500, rate=30)
    user.go(f"{target}/start")
    user.sees("A job may use", "start-first")
    user.press("Limiter .*")
    user.fill(tests="300")
    user.press("Start")
    user.sees("Open tiny-limited", "job-limiter")
    user.page.get_by_text("Open tiny-limited").click()
    user.sees("Do the values look right", "target-fixed")
    pages = {"estimate": estimate, "overview": project, "findings": f"{search}/findings?limit={long}"}
    for name, page in (pages | {"compare": f"{search}/compare?with={estimate.rpartition('/')[2]}"}).items():
        user.go(page)
        user.sees(long[:20], f"long-{name}")
