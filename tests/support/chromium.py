"""Chromium, driven by Playwright, at a server on loopback."""

import socket
import threading
from contextlib import contextmanager

import uvicorn
from playwright.sync_api import sync_playwright

from tests.support.browser import CHROMIUM

# No name resolves, so Chromium reaches nothing but the test's own server.
_FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
DESK, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def listening(app):
    """Serve an application, and give its address."""
    with socket.create_server(("127.0.0.1", 0)) as bound:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=2))
        thread = threading.Thread(target=server.run, args=([bound],), daemon=True)
        address = f"http://127.0.0.1:{bound.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def tab(browser, served, size=DESK):
    """A tab at the login page. Whatever the policy blocks, and any request to elsewhere, fails the test."""
    faults = []
    with listening(served.app) as address, browser.new_context(base_url=address, viewport=size) as context:
        page = context.new_page()
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(f"{address}/") or faults.append(request.url))
        page.goto("/")
        yield page
    assert not faults, faults


def log_in(page, secret):
    page.wait_for_selector("[name=token]:focus")
    with page.expect_navigation():
        page.keyboard.insert_text(secret)
        page.keyboard.press("Enter")
