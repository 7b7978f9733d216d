"""The pages in a real browser: by keyboard, on a phone, and with a thousand tenants."""

import json

import pytest

from tests.conftest import require
from tests.support.browser import CHROMIUM
from tests.support.chromium import DESK, PHONE, chromium, log_in, tab
from tests.support.reports import LEAK, insert
from tests.support.served import Served
from tests.support.site import Site, run

pytestmark = pytest.mark.slow

FITS = "document.documentElement.scrollWidth <= innerWidth"
FOCUS = "(x => x.matches('input') ? x.labels[0].innerText : x.matches('a, button, summary') ? x.innerText : '')"
UNNAMED = """[...document.querySelectorAll('input:not([type=hidden]), button, a, progress')]
    .filter(x => !(x.labels?.length || x.textContent.trim())).map(x => x.outerHTML)"""
MARKUP = "<img src=x onerror=\"document.title='run'\">" + "W" * 200


@pytest.fixture(scope="module")
def browser():
    require(CHROMIUM, "Chromium is not installed")
    with chromium() as running:
        yield running


def tab_to(page, label):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate(f"{FOCUS}(document.activeElement)").strip().startswith(label):
            assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
            return
    pytest.fail(f"the keyboard does not get to {label!r} on {page.url}")


def follow(page, label=None):
    if label:
        tab_to(page, label)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def fill(page, label, text):
    tab_to(page, label)
    page.keyboard.type(text)


def test_a_night_on_call_by_keyboard_alone(browser, served):
    served.job("POST", "plans", json={"files": {"hooli": "hosts: gpu10\n"}})
    served.worker.check()
    with tab(browser, served) as page:
        log_in(page, served.token("operator", "on-call"))
        assert page.inner_text("#verdict strong") == "PASS"

        follow(page, "1 plan to review")
        follow(page, "1. Push hooli")
        tab_to(page, "leaf1")
        page.keyboard.press("Enter")
        assert "vrf instance hooli" in page.inner_text("#plan")
        follow(page, "Approve and push")
        # The page follows the job by itself, also with the skip link's fragment in its address.
        page.goto("about:blank")
        page.goto("/ui/jobs/1#main")
        served.worker.drain()
        page.wait_for_selector("text=It has ended.")
        assert "on-call approved it" in page.inner_text("#job")

        insert(served.site, "leaf1", LEAK)
        served.worker.check()
        follow(page, "Explain")
        fill(page, "One host", "gpu01")
        fill(page, "The other", "gpu05")
        follow(page)
        assert (page.inner_text("#verdict strong"), LEAK in page.inner_text("main")) == ("FAIL", True)

        follow(page, "Quarantine")
        fill(page, "Hosts", "gpu01")
        follow(page)
        follow(page, "Cut off now")
        served.worker.drain()
        assert list(served.site.load().lock.quarantined) == ["gpu01"]

        page.goto("/ui/tenants/acme/evidence")
        tab_to(page, "Save as JSON")
        with page.expect_download() as download:
            page.keyboard.press("Enter")
        assert json.loads(download.value.path().read_text())["verdict"] == "fail"
        page.goto("/ui/tenants")
        follow(page, "Log out")
        page.go_back()
        assert "/login" in page.url


def test_every_screen_fits_and_text_stays_text(browser, served):
    served.job("POST", "quarantine", json={"hosts": ["gpu09"], "reason": MARKUP})
    served.job("POST", "plans", json={"files": {"hooli": f"hosts: gpu10  # {MARKUP}\n"}})
    insert(served.site, "leaf1", LEAK, MARKUP)
    served.worker.check()
    screens = "findings checks tenants tenants/acme tenants/acme/evidence jobs jobs/1 jobs/2 quarantine nothing"
    with tab(browser, served, PHONE) as page:
        assert page.evaluate(FITS)
        log_in(page, served.token("admin", "W" * 64))
        for path in ("/", "/ui/explain?from=gpu01&to=gpu05", *(f"/ui/{name}" for name in screens.split())):
            page.goto(path)
            for size in (DESK, PHONE):
                page.set_viewport_size(size)
                assert page.evaluate(FITS), (path, size)
            assert (page.locator("img, script").count(), page.locator("h1").count()) == (0, 1), path
            assert page.evaluate(UNNAMED) == [], path

        page.goto("/")
        assert page.locator("#finding-1 .route li").all_inner_texts() == ["acme", "leaf1", "globex"]
        assert page.locator("#verdict").bounding_box()["y"] < PHONE["height"] / 3
        assert page.evaluate("getComputedStyle(document.querySelector('#verdict strong')).color") == "rgb(179, 35, 27)"


def test_the_policy_stops_a_script_that_gets_into_a_page(browser, served):
    plant = "Object.assign(document.createElement('script'), {text: 'document.title = 1'})"
    with pytest.raises(AssertionError, match="Content Security Policy"), tab(browser, served) as page:
        page.evaluate(f"document.body.append({plant})")
        title = page.title()

    assert title.startswith("Log in")


def test_a_thousand_tenants(browser, tmp_path):
    run("init", tmp_path / "large", "--leaves", 125, "--tenants", 1000)
    served = Served(Site(tmp_path / "large"))
    # Nothing is pushed, so every tenant has findings.
    served.worker.check()
    last, row = list(served.service.view.tenants.items())[-1]
    with tab(browser, served, PHONE) as page:
        log_in(page, served.token("viewer"))
        assert "1,000 fail" in page.inner_text("#verdict")
        for path in ("/", "/ui/findings", "/ui/explain", "/ui/tenants"):
            assert (len(page.goto(path).body()) < 200_000, page.evaluate(FITS)) == (True, True), path

        page.click("text=Next")
        assert "51 to 100 of 1,000 tenants" in page.inner_text("main")
        page.fill("[name=q]", row["hosts"][0])
        follow(page)
        page.click(f"#tenants >> text={last}")
        page.click("text=Its findings")
        assert all(last in text for text in page.locator(".finding summary").all_inner_texts())
        assert page.locator(".finding").count() > 0
