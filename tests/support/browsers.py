"""One way to drive a page in Chromium and in Firefox.

Playwright cannot drive Debian's Firefox, so that goes through Mozilla's Marionette.
"""

import base64
import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

from tests.support.shared import unavailable

_PATIENCE_S = 60
# Records what goes wrong in the page, from before its first script runs.
_WATCHER = """<script>
window.trouble = [];
addEventListener("error", (event) => trouble.push(event.message));
addEventListener("unhandledrejection", (event) => trouble.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => trouble.push("blocked: " + event.blockedURI));
window.alert = console.error = (message) => trouble.push(String(message));
</script>"""


class Tab:
    """Each browser gives `go`, `back`, `js`, `click`, `press`, `drag`, `point_at`, `set_screen` and `pdf`."""

    def open(self, file, width=1280, dark=False):
        """With every chart drawn."""
        watched = file.with_name("watched.html")
        watched.write_text(file.read_text("utf-8").replace("<title>", _WATCHER + "<title>", 1), "utf-8")
        self.go("about:blank")
        self.set_screen(width, dark)
        self.go(watched.as_uri())
        self.draw_all()
        return self

    def draw_all(self):
        self.js("dispatchEvent(new Event('beforeprint'))")
        self.wait_for("[...document.querySelectorAll('.plot')].every(plot => !plot.offsetParent || plot.firstChild)")

    def wait_for(self, expression):
        deadline = time.monotonic() + _PATIENCE_S
        while not self.js(f"Boolean({expression})"):
            assert time.monotonic() < deadline, f"never true: {expression}"
            time.sleep(0.05)

    def each(self, selector, expression):
        """The expression's value for each `it` that the selector finds."""
        return self.js(f"[...document.querySelectorAll({json.dumps(selector)})].map(it => {expression})")

    def texts(self, selector):
        return self.each(selector, "it.textContent")

    def text(self, selector):
        return " ".join(self.texts(selector))

    def choose(self, selector, label):
        place = self.texts(f"{selector} option").index(label)
        self.each(selector, f"(it.selectedIndex = {place}, it.dispatchEvent(new Event('change', {{bubbles: true}})))")

    def centre_of(self, selector):
        """Of the first match, once it is in view."""
        return self.js(f"""(it => {{
            it.scrollIntoView({{block: "center"}});
            const box = it.getBoundingClientRect();
            return [Math.round(box.x + box.width / 2), Math.round(box.y + box.height / 2)];
        }})(document.querySelector({json.dumps(selector)}))""")

    def printed(self):
        """The text on paper."""
        return subprocess.run([_program("pdftotext"), "-", "-"], input=self.pdf(), capture_output=True).stdout.decode()


class _Chromium(Tab):
    def __init__(self, page):
        self.go, self.back, self.js, self.click, self.pdf = page.goto, page.go_back, page.evaluate, page.click, page.pdf
        self._page = page

    def set_screen(self, width, dark):
        self._page.set_viewport_size({"width": width, "height": 800})
        self._page.emulate_media(color_scheme="dark" if dark else "light")

    def press(self, selector, key):
        self._page.press(selector, key)

    def point_at(self, x, y):
        self._page.mouse.move(x, y)

    def drag(self, start, end):
        self.point_at(*start)
        self._page.mouse.down()
        self._page.mouse.move(*end, steps=3)
        self._page.mouse.up()


class _Firefox(Tab):
    def __init__(self, client):
        self.go, self.back = client.navigate, client.go_back
        self._client = client

    def js(self, expression):
        return self._client.execute_script(f"return ({expression})", sandbox=None)

    def set_screen(self, width, dark):
        """Firefox makes no window narrower than about 500 pixels."""
        self._client.set_window_rect(width=width, height=900)
        self._client.set_pref("layout.css.prefers-color-scheme.content-override", 0 if dark else 1)

    def click(self, selector):
        self.centre_of(selector)
        self._client.find_element("css selector", selector).click()

    def press(self, selector, key):
        from marionette_driver.keys import Keys

        self._client.find_element("css selector", selector).send_keys(getattr(Keys, key.upper()))

    def point_at(self, x, y):
        self._mouse().pointer_move(x, y).perform()

    def drag(self, start, end):
        self._mouse().pointer_move(*start).pointer_down().pointer_move(*end, duration=100).pointer_up().perform()

    def pdf(self):
        return base64.b64decode(self._client._send_message("WebDriver:Print", {}, key="value"))

    def _mouse(self):
        return self._client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})


def _program(name):
    return shutil.which(name) or unavailable(f"{name} is not on the PATH")


@contextmanager
def chromium(folder):
    from playwright.sync_api import sync_playwright

    program = _program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield _Chromium(browser.new_page())


@contextmanager
def firefox(folder):
    from marionette_driver.marionette import Marionette

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    client = Marionette(
        bin=_program("firefox-esr"),
        port=port,
        headless=True,
        workspace=str(folder),
        gecko_log=str(folder / "firefox.log"),
        app_args=["-remote-allow-system-access", "-offline"],
    )
    try:
        client.start_session()
        yield _Firefox(client)
    finally:
        profile = client.instance.profile
        client.cleanup()
        profile.cleanup()
