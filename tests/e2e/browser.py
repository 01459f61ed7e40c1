"""A headless Chromium, to open reports in."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from selenium import webdriver


class Browser:
    def __init__(self, driver: webdriver.Chrome):
        self.driver = driver

    def open(self, page: Path, width: int = 1280, scheme: str = "light", *, unfold: bool = True) -> None:
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.driver.get(page.absolute().as_uri())
        if unfold:
            self.each("details", "e.open = true")

    def ask(self, expression: str):
        return self.driver.execute_script(f"return {expression}")

    def each(self, selector: str, expression: str = "e.textContent.trim()") -> list:
        """The expression's value for each element `e`."""
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => ({expression}))"
        return self.driver.execute_script(script, selector)

    def rows(self, table: str) -> list[list[str]]:
        return self.each(f"{table} tbody tr", "[...e.cells].map(cell => cell.textContent.trim())")

    def complaints(self) -> list[str]:
        """What the console has said since the last call, such as that something was blocked."""
        return [entry["message"] for entry in self.driver.get_log("browser")]


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # It opens only our own files, and root cannot have its sandbox. No name resolves, so it reaches nobody.
    flags = ["headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "no-proxy-server"]
    for flag in [*flags, "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "hide-scrollbars"]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield Browser(driver)
