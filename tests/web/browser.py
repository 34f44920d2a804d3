"""A person in Chromium. Set SCREENSHOTS to a folder to keep a picture of each page: wide, on a phone and in print."""

import os
import re
from pathlib import Path

from playwright.sync_api import expect

from tests.web.harness import PASSWORD, PATIENCE_SECONDS

WAIT = {"timeout": 1000 * PATIENCE_SECONDS}
# The widths of a phone and of an A4 page within its margins, and then a desk's.
VIEWS = (("screen", 390), ("print", 688), ("screen", 1280))
# Whatever sticks out of the page, or out of the box that clips it. On a screen, a table may scroll.
CLIPPED = """printing => [...document.querySelectorAll("main *, .heading *")].filter((each) => {
    const box = each.getBoundingClientRect(), card = each.parentElement.closest(".card") ?? document.documentElement;
    const scrolls = each.closest("svg *, .menu > div, .menu > form, .visually-hidden")
        || (!printing && each.closest(".table-responsive"));
    return box.width && !scrolls && box.right > Math.min(card.getBoundingClientRect().right, innerWidth) + 1;
}).map((each) => each.outerHTML.slice(0, 80))"""


class Visit:
    """Fails on anything from outside, a script error, a breach of the policy, or a page that is clipped."""

    def __init__(self, browser, service):
        self.service, self.surprises, self.questions = service, [], []
        self.page = browser.new_context(viewport={"width": 1280, "height": 800}).new_page()
        self.page.set_default_timeout(WAIT["timeout"])
        self.page.on("request", lambda r: r.url.startswith((service.url, "data:")) or self.surprises.append(r.url))
        self.page.on("pageerror", lambda error: self.surprises.append(str(error)))
        self.page.on("console", lambda said: "status of 4" in said.text or self.surprises.append(said.text))
        self.page.on("dialog", self._answer)

    def _answer(self, dialog):
        self.surprises += [dialog.message] if dialog.type == "alert" else []
        self.questions.append(dialog.message)
        dialog.accept()

    def go(self, path):
        self.page.goto(self.service.url + path)

    def sign_in(self, name):
        self.fill(username=name, password=PASSWORD)
        self.press("Sign in")

    def control(self, name):
        return self.page.locator("a, button, summary").filter(has_text=re.compile(f"^{name}$")).first

    def press(self, name):
        self.control(name).click()

    def fill(self, **fields):
        for name, value in fields.items():
            self.page.locator(f"input[name={name}]:visible").first.fill(value)

    def sees(self, text, name=None):
        """With a name, the page is also checked in each view."""
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible(**WAIT)
        for media, width in VIEWS if name else ():
            self.page.emulate_media(media=media)
            self.page.set_viewport_size({"width": width, "height": 800})
            if folder := os.environ.get("SCREENSHOTS"):
                self.page.screenshot(path=Path(folder, f"{name}-{width}.png"), full_page=True)
            clipped = self.page.evaluate(CLIPPED, media == "print")
            assert not clipped, (name, width, clipped[:5])
        assert not self.surprises, self.surprises
