"""The page in Chromium."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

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
def browser():
    chromium = shutil.which("chromium")
    need(chromium, "chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=ARGUMENTS) as browser,
    ):
        yield browser


@pytest.fixture
def visit(browser):
    """Serve a database, and open its page. It must raise no error and ask no other site."""
    faults = []
    with ExitStack() as stack:

        def open_page(db, view="", *, permissions=("microphone",), **options):
            address = stack.enter_context(running(db, **options))
            context = browser.new_context(permissions=permissions, reduced_motion="reduce")
            page = stack.enter_context(context).new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", faults.append)
            page.on("request", lambda sent: address[:-1] in sent.url or faults.append(sent.url))
            page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
            page.add_init_script(LISTEN + SING)
            page.goto(f"{address}#{view}")
            page.wait_for_selector("nav [aria-current], #about:not(:empty)")
            return page

        yield open_page
    assert not faults
