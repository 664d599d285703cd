"""Fixtures for a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("chromium is not on PATH")


@pytest.fixture(scope="module")
def browser(chromium):
    """For one module only: Playwright keeps an event loop running in this thread, which breaks `asyncio.run`."""
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def tab(browser):
    """A page in a fresh profile. A script error or a breach of the content policy, in any tab, fails the test."""
    errors = []

    def note(message):
        # Chromium logs the status of a refused form as an error.
        refusal = any(f"status of {status}" in message.text for status in (400, 403, 404, 409, 422))
        if message.type == "error" and not refusal:
            errors.append(message.text)

    with browser.new_context() as context:
        context.on("console", note)
        context.on("weberror", lambda error: errors.append(error.error))
        yield context.new_page()
    assert errors == []
