"""Committing the server's changes to the inventory's git. No shell is involved, and nothing is sent to a remote."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tenacity import retry, retry_if_exception, stop_after_attempt, wait_fixed

from fabric.errors import InputError, Problem
from fabric.files import write_text
from fabric.intent.location import FILE, STATE

_SECONDS = 120
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def _run(root: Path, *words: str, author: str = "fabctl", text: str = "") -> subprocess.CompletedProcess[str]:
    # A hook has no need of the devices' passwords.
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("FABCTL_", *_ELSEWHERE))}
    who = {"GIT_AUTHOR_NAME": author, "GIT_AUTHOR_EMAIL": author if "@" in author else ""}
    who |= {"GIT_COMMITTER_NAME": "fabctl", "GIT_COMMITTER_EMAIL": ""}
    try:
        return subprocess.run(
            ["git", *words],
            cwd=root,
            env=inherited | who,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
            # A signal to the server must not leave the index locked.
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(Problem("git", None, f"it did not run: {error}", "install git, and check its hooks")) from None


@retry(
    retry=retry_if_exception(lambda error: ".lock': File exists" in str(error)),
    stop=stop_after_attempt(10),
    wait=wait_fixed(0.3),
    reraise=True,
)
def _git(root: Path, *words: str, author: str = "fabctl", text: str = "") -> str:
    done = _run(root, *words, author=author, text=text)
    if done.returncode:
        cause = f"`git {words[0]}` failed: {' '.join((done.stderr or done.stdout).split())[:400]}"
        raise InputError(Problem("git", None, cause, "mend the inventory's repository, and try again"))
    return done.stdout


def _home(root: Path) -> Path:
    """The inventory that has the tenants' files. That of a running lab only links to them."""
    linked = (root / "tenants").resolve().parent
    return linked if (linked / FILE).is_file() else root


def ensure_repository(root: Path) -> bool:
    """Put an inventory into a repository of its own unless one keeps it, and return whether that was needed."""
    root = _home(root)
    is_inside = any((folder / ".git").exists() for folder in (root, *root.parents))
    if is_inside and (_git(root, "ls-files", FILE) or _run(root, "check-ignore", "-q", FILE).returncode):
        return False
    if not (root / ".gitignore").exists():
        write_text(root / ".gitignore", f"{STATE}/\n")
    _git(root, "init", "-q")
    # Only what fabctl reads: a file of passwords may lie beside it.
    patterns = (
        ".gitignore",
        FILE,
        "provider.yaml",
        "cabling.csv",
        "*.lock",
        "tenants/*.y*ml",
        "services/*.y*ml",
        "twins/*.cfg",
    )
    files = [path.relative_to(root).as_posix() for pattern in patterns for path in root.glob(pattern)]
    commit(root, files, "fabctl", "Add the inventory")
    return True


def commit(root: Path, files: Sequence[str], author: str, message: str) -> str | None:
    """Commit these files as they are now, and no others. Return the commit, or None if they have not changed."""
    if _home(root) != root.resolve():
        # A lab's lock ends with the lab.
        root, files = _home(root), [file for file in files if file.startswith("tenants/")]
    if not files:
        return None
    _git(root, "update-index", "--add", "--remove", "--", *files)
    try:
        listed = _git(root, "diff", "--cached", "--name-only", "--no-renames", "--relative", "-z", "--", *files)
        if not (changed := listed.split("\0")[:-1]):
            return None
        _git(root, "commit", "-q", "--only", "--file=-", "--", *changed, author=author, text=message)
    except InputError:
        with suppress(InputError):
            _git(root, "reset", "-q", "--", *files)
        raise
    return _git(root, "rev-parse", "HEAD").strip()
