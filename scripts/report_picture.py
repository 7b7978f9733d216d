"""Make docs/report.png again: the HTML report of the demo, with its IPv6 leak. It needs Chromium."""

import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support import browser
from tests.support.reports import LEAK, insert
from tests.support.site import ROOT, Site


def main() -> None:
    if not browser.CHROMIUM:
        sys.exit("Chromium is not on the PATH.")
    with tempfile.TemporaryDirectory() as scratch, browser.browser() as chromium:
        ignored = shutil.ignore_patterns(".fabctl")
        demo = Site(shutil.copytree(ROOT / "inventories/demo", Path(scratch, "demo"), ignore=ignored))
        demo.push("acme")
        insert(demo, "leaf1", LEAK)
        demo.run("verify", "--name", "demo", "--html", page := Path(scratch, "report.html"))
        chromium.open(page, width=1160)
        height = chromium.ask("document.querySelector('#finding-1').getBoundingClientRect().bottom")
        (ROOT / "docs/report.png").write_bytes(chromium.picture(round(height) + 7))


if __name__ == "__main__":
    main()
