"""The console in headless Chromium, with everything that the page logs or asks for."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from harness.processes import LIMIT_S

SCREENSHOTS = os.environ.get("RINGMILL_SCREENSHOTS") or None


@contextmanager
def chromium() -> Iterator[Browser]:
    path = shutil.which("chromium")
    assert path is not None, "chromium is not on PATH"
    expect.set_options(timeout=LIMIT_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )


class Console:
    """One tab, the size of a wall's screen."""

    def __init__(self, browser: Browser, http_port: int) -> None:
        self.origin = f"http://127.0.0.1:{http_port}"
        self.page: Page = browser.new_page(viewport={"width": 1920, "height": 1080})
        self.page.set_default_timeout(LIMIT_S * 1000)
        self.requested: list[str] = []
        self.logged: list[str] = []
        self.page.on("request", lambda request: self.requested.append(request.url))
        self.page.on("console", lambda message: self.logged.append(message.text))
        self.page.on("pageerror", lambda error: self.logged.append(str(error)))

    def open(self, route: str = "") -> None:
        self.page.goto(f"{self.origin}/#/{route}")

    def go_to(self, view: str) -> None:
        self.page.get_by_role("navigation").get_by_role("link", name=view).click()

    def panel(self, name: str) -> Locator:
        return self.page.get_by_role("region", name=name, exact=True)

    def rows(self, panel: str) -> Locator:
        return self.panel(panel).locator("tbody tr")

    def figure(self, panel: str, label: str) -> Locator:
        return self.panel(panel).locator(f'dt:text-is("{label}") + dd')

    def line(self, chart: str) -> str:
        """The SVG path of a chart's first series."""
        return self.panel(chart).locator("path.line.first").get_attribute("d") or ""

    def overflow(self) -> tuple[int, int]:
        """By how many pixels the page is wider and taller than the screen."""
        wider, taller = self.page.locator("html").evaluate(
            "page => [page.scrollWidth - page.clientWidth, page.scrollHeight - page.clientHeight]"
        )
        return wider, taller

    def is_dark(self) -> bool:
        color = self.page.locator("html").evaluate("page => getComputedStyle(page).backgroundColor")
        return int(color.removeprefix("rgb(").split(",")[0]) < 128

    def wait_for_refresh(self, route: str) -> None:
        """A second answer shows that the first has been drawn."""
        for _ in range(2):
            self.page.wait_for_event("response", lambda answer: f"/api/{route}" in answer.url)

    def screenshot(self, name: str) -> None:
        """In both themes, if screenshots are wanted."""
        if SCREENSHOTS is None:
            return
        self.page.mouse.move(0, 0)
        for theme in ("dark", "light"):
            self.page.emulate_media(color_scheme=theme)
            expect(self.page.locator("html")).to_have_attribute("data-theme", theme)
            self.page.screenshot(path=Path(SCREENSHOTS) / f"{name}-{theme}.png")
