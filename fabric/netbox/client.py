"""NetBox's REST API through pynetbox. A list comes whole or not at all, and the token goes to one address only."""

import ipaddress
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pynetbox  # type: ignore[import-untyped]
import requests

from fabric.errors import InputError, Problem

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "FABCTL_NETBOX_TOKEN"
PAGE = 1000
# NetBox writes one request's objects in one transaction, at some tens a second.
BATCH = 100
TIMEOUT = 120

Object = dict[str, Any]


def problem(cause: str, remedy: str) -> Problem:
    """Make a Problem that lies in NetBox, and in no file."""
    return Problem("NetBox", None, cause, remedy)


class _Session(requests.Session):
    """Has a timeout, follows no redirect, and takes no proxy or .netrc from the environment."""

    def __init__(self, ca_file: Path | None) -> None:
        super().__init__()
        self.trust_env = False
        self.verify = str(ca_file) if ca_file else True

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        reply = super().send(request, **options | {"timeout": TIMEOUT, "allow_redirects": False})
        log.debug("NetBox: %s %s: %s", request.method, request.path_url, reply.status_code)
        if 300 <= reply.status_code < 400:
            raise InputError(problem("the answer is a redirect", "give the address that NetBox itself answers at"))
        return reply


class Client:
    """One NetBox. An endpoint is named by its path, such as `dcim/devices`. Every failure is an InputError."""

    def __init__(self, url: str, ca_file: Path | None = None, allow_http: bool = False) -> None:
        _check_url(url, allow_http)
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not re.fullmatch(r"[!-~]+", self._token):
            cause = "this is not a token" if self._token else "it is not set"
            remedy = "set it to a NetBox API token alone, such as nbt_KEY.TOKEN"
            raise InputError(Problem(TOKEN_VARIABLE, None, cause, remedy))
        self._api = pynetbox.api(url.rstrip("/").removesuffix("/api"), token=self._token)
        self._api.http_session = _Session(ca_file)

    def close(self) -> None:
        """Drop the connection."""
        self._api.http_session.close()

    def read(self, path: str, fields: Sequence[str], **filters: Any) -> list[Object]:
        """List all objects that match, with their `id` and these fields.

        Pages go by id. An offset would skip an object when another is deleted meanwhile, and the link `next` names
        whatever host a proxy told NetBox.
        """
        wanted = ("id", *fields)
        found: list[Object] = []
        last, total = 0, None
        while total is None or len(found) < total:
            page, left = self._page(path, fields=",".join(wanted), id__gt=last, limit=PAGE, **filters)
            total = left if total is None else total
            if left != total - len(found) or len(page) > left or (left and not page):
                raise _partial(path, f"it counted {total:,}, and then had {len(found) + len(page):,}")
            for item in page:
                if lacking := [name for name in wanted if not isinstance(item, dict) or name not in item]:
                    raise _partial(path, f"an object has no field {lacking[0]!r}")
                if not isinstance(item["id"], int) or item["id"] <= last:
                    raise _partial(path, "an object is repeated or out of order")
                last = item["id"]
            found += page
        log.info("NetBox has %s of %s", len(found), path)
        return found

    def count(self, path: str, **filters: Any) -> int:
        """Count the objects that match."""
        return self._page(path, fields="id", limit=1, **filters)[1]

    def create(self, path: str, objects: list[Object]) -> list[int]:
        """Create objects, and return their ids."""
        ids: list[int] = []
        with self._explained("add to", path):
            for batch in batches(objects):
                ids += [dict(record)["id"] for record in self._endpoint(path).create(batch)]
        return ids

    def update(self, path: str, changes: list[Object]) -> None:
        """Change some fields of objects, each of which is named by its `id`."""
        with self._explained("change", path):
            for batch in batches(changes):
                self._endpoint(path).update(batch)

    def delete(self, path: str, ids: list[int]) -> None:
        """Delete objects."""
        with self._explained("delete from", path):
            for batch in batches(ids):
                self._endpoint(path).delete(batch)

    def _page(self, path: str, **query: Any) -> tuple[list[Any], int]:
        with self._explained("view", path):
            records = self._endpoint(path).filter(ordering="id", offset=0, **query)
            # The plain JSON: a Record would ask NetBox again for each field that it lacks.
            page = list(records.response)
            return page, int(records.request.count)

    def _endpoint(self, path: str) -> Any:
        app, name = path.split("/")
        return getattr(getattr(self._api, app), name)

    @contextmanager
    def _explained(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
            return
        except (pynetbox.RequestError, pynetbox.AllocationError) as error:
            status = error.req.status_code
            is_json = "json" in error.req.headers.get("Content-Type", "")
            cause = f"status {status} {error.error if is_json else ''}"
            remedy = "check the address and NetBox's own log, and run this again"
            if status in (401, 403):
                remedy = f"set {TOKEN_VARIABLE} to a valid token whose user may {action} {path}"
            elif status in (400, 409):
                remedy = "mend what NetBox names, and run this again"
        except (pynetbox.ContentError, KeyError, TypeError, ValueError):
            cause, remedy = "the answer is cut short, or is not NetBox's", "check the address, and run this again"
        except requests.exceptions.SSLError:
            cause, remedy = "TLS failed, or the certificate is not trusted", "check the address, or give --ca-file"
        except OSError as error:
            cause, remedy = f"no whole answer came ({type(error).__name__})", "check the address, and run this again"
        # A proxy's error may quote the request's headers.
        for secret in (self._token, self._token.rpartition(".")[2] or self._token):
            cause = cause.replace(secret, "(token)")
        raise InputError(problem(f"cannot {action} {path}: {cause.strip()[:500]}", remedy)) from None


def batches(items: list[Any]) -> Iterator[list[Any]]:
    """Cut a list into as many as one request takes."""
    for start in range(0, len(items), BATCH):
        yield items[start : start + BATCH]


def _partial(path: str, why: str) -> InputError:
    remedy = "run this again, as NetBox may have changed meanwhile; fabctl needs NetBox 4.2 or newer"
    return InputError(problem(f"the list of {path} is not whole: {why}", remedy))


def _check_url(url: str, allow_http: bool) -> None:
    """The address is never quoted, as it may hold a password."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[@?#\\\s]", url):
        remedy = "write it like https://netbox.example.com, with no login or query"
        raise InputError(Problem("--url", None, "this is not the address of a NetBox", remedy))
    if parts.scheme == "http" and not allow_http and not _is_loopback(parts.hostname or ""):
        remedy = "use https; in a lab, give --allow-http to accept this"
        raise InputError(Problem("--url", None, "http sends the token in the clear to anyone", remedy))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
