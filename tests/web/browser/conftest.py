"""The page in Chromium."""

import shutil
from contextlib import ExitStack

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.audio.sounds import encode
from tests.conftest import need
from tests.web.browser.steps import LISTEN, SING
from tests.web.running import running

PATIENCE_MS = 90_000
ARGUMENTS = [
    "--use-fake-device-for-media-stream",
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--disable-gpu", "--no-first-run"),
]

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its microphone hears an A4."""
    chromium = shutil.which("chromium")
    need(chromium, "chromium")
    tone = tmp_path_factory.mktemp("browser") / "tone.wav"
    tone.write_bytes(encode(0.5 * np.sin(2 * np.pi * 440 * np.arange(48_000) / 48_000), 48_000))
    arguments = [*ARGUMENTS, f"--use-file-for-fake-audio-capture={tone}"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=arguments) as browser,
    ):
        yield browser


@pytest.fixture
def visit(browser):
    """Serve a database, and open its page. It must raise no error and ask no other site."""
    faults = []
    with ExitStack() as stack:

        def open_page(db, view="", *, permissions=("microphone",), sings=True, **options):
            address = stack.enter_context(running(db, **options))
            context = browser.new_context(permissions=permissions, reduced_motion="reduce")
            page = stack.enter_context(context).new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", faults.append)
            page.on("request", lambda sent: address[:-1] in sent.url or faults.append(sent.url))
            page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
            page.add_init_script(LISTEN + (SING if sings else ""))
            page.goto(f"{address}#{view}")
            page.wait_for_selector("nav [aria-current], #about:not(:empty)")
            return page

        yield open_page
    assert not faults
