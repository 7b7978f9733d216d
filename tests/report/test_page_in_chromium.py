"""The HTML report in a real browser: on a screen, on a phone and in print."""

import re

import pytest

from tests.conftest import require
from tests.support import browser
from tests.support.reports import LEAK, crowd, insert
from tests.support.site import run

FITS = "document.documentElement.scrollWidth <= innerWidth"


@pytest.fixture(scope="module")
def chromium():
    require(browser.CHROMIUM, "Chromium is not installed")
    with browser.browser() as running:
        yield running


def visible(chromium, selector):
    every = f"[...document.querySelectorAll({selector!r})]"
    return chromium.ask(f"{every}.filter(x => x.checkVisibility()).map(x => x.innerText)")


def style(chromium, selector, name):
    return chromium.ask(f"getComputedStyle(document.querySelector({selector!r})).{name}")


def bottom(chromium, selector):
    return chromium.ask(f"document.querySelector({selector!r}).getBoundingClientRect().bottom")


def pages(chromium):
    return len(re.findall(rb"/Type\s*/Page\b", chromium.pdf()))


def test_three_tenants_and_a_leak_fit_on_the_first_screen(chromium, cloud, tmp_path):
    insert(cloud, "leaf1", LEAK)
    cloud.run("verify", "--html", page := tmp_path / "report.html")

    chromium.open(page)

    assert visible(chromium, "#verdict strong") == ["FAIL"]
    assert len(visible(chromium, "figure")) == 5
    assert visible(chromium, "#finding-1 .route li") == ["acme", "leaf1", "globex"]
    assert LEAK in visible(chromium, ".culprit")[0]
    assert bottom(chromium, "#finding-1 .steps") < 900
    assert style(chromium, "td.leak", "backgroundColor") != style(chromium, "td.apart", "backgroundColor")
    assert chromium.ask("[...document.links].every(x => document.querySelector(x.getAttribute('href')))")
    assert 1 <= pages(chromium) <= 2
    for width in (1280, 390):
        chromium.open(page, width)
        assert chromium.ask(FITS)


@pytest.mark.slow
def test_a_thousand_tenants_stay_readable(chromium, tmp_path):
    configs = crowd(tmp_path / "configs", 1000, lambda n: 1 if n < 6 else 50 if 50 <= n < 90 else n)
    run("audit", configs, "--html", page := tmp_path / "report.html")

    chromium.open(page)

    assert (chromium.ask(FITS), page.stat().st_size < 200_000) == (True, True)
    assert "45 fail, 955 pass" in visible(chromium, "#verdict")[0]
    assert bottom(chromium, "#matrices") < 900
    assert len(visible(chromium, "td.leak")) == len(visible(chromium, ".finding")) == 5 * 4 + 1
    assert len(visible(chromium, "#tenants li")) == 45
    # Nobody can unfold a list on paper.
    chromium.open(page, 700, "print")
    assert (len(visible(chromium, "#tenants li")), chromium.ask(FITS)) == (1000, True)
    assert pages(chromium) <= 10


def test_each_verdict_looks_different(chromium, tmp_path):
    looks = {}
    for verdict, count, line in (
        ("PASS", 2, ""),
        ("UNPROVEN", 2, "teleport\n"),
        ("FAIL", 1, ""),
        ("NO VERDICT", 2, None),
    ):
        config = crowd(tmp_path / "configs", 2, lambda n, count=count: n % count) / "leaf.cfg"
        config.unlink() if line is None else config.write_text(line + config.read_text())
        run("audit", config.parent, "--html", page := tmp_path / "report.html")
        chromium.open(page)
        assert visible(chromium, "#verdict strong") == [verdict]
        assert chromium.ask("document.title").startswith(verdict)
        looks[verdict] = style(chromium, "#verdict", "backgroundColor")

    assert len(set(looks.values())) == 4


@pytest.mark.slow
def test_config_text_is_shown_and_nothing_is_fetched(chromium, tmp_path, monkeypatch):
    # Masking would cut this line short. Names, and what other planes report, may hold such text all the same.
    monkeypatch.setattr("fabric.platforms.common.reader.quotable", str)
    line = (
        "teleport </code><img src=x.png><script>document.title='x'</script><style>*{display:none}</style>" + "x" * 400
    )
    config = crowd(tmp_path / "configs", 2) / "leaf.cfg"
    config.write_text(f"{line}\n{config.read_text()}")
    config.rename(config.with_name("<img src=y>.cfg"))
    run("audit", config.parent, "--html", page := tmp_path / "report.html")

    chromium.open(page)

    assert visible(chromium, ".lines code") == [line]
    assert (chromium.ask("document.querySelectorAll('img, script, body style').length"), chromium.ask(FITS)) == (
        0,
        True,
    )
    asked = {event["request"]["url"] for event in chromium.heard("Network.requestWillBeSent")}
    assert (asked - {"data:,"}, chromium.heard("Log.entryAdded")) == ({page.as_uri()}, [])
