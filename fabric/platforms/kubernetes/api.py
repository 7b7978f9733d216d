"""The API server, over HTTPS with a token or a client certificate. No proxy is used and no redirect followed."""

import http.client
import json
import ssl
from collections.abc import Collection, Iterator
from urllib.parse import quote, urlencode

from napalm.base.exceptions import ConnectionException

from fabric.model.cluster import Ref
from fabric.platforms.base import Login
from fabric.platforms.kubernetes.objects import KINDS, Object

PAGE = 500
_NAMES_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


def collection(version: str, resource: str, namespace: str = "") -> str:
    inside = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"/{'api' if version == 'v1' else 'apis'}/{version}{inside}/{resource}"


def path_of(ref: Ref) -> str:
    return f"{collection(*KINDS[ref.kind], ref.namespace)}/{quote(ref.name, safe='')}"


class Api:
    def __init__(self, login: Login) -> None:
        self._login = login
        try:
            context = ssl.create_default_context(cafile=login.ca_file)
            if login.cert_file:
                context.load_cert_chain(login.cert_file, password="")
        except OSError as error:
            raise ConnectionException(f"ca_file, or cert_file with its key, cannot be used: {error}") from None
        if not login.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        self._context = context
        self._connection: http.client.HTTPSConnection | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def ask(
        self, method: str, path: str, body: Object | None = None, tolerated: Collection[int] = (), accept: str = ""
    ) -> tuple[int, Object]:
        login, where = self._login, f"{method} {path.partition('?')[0]}"
        headers = {"Accept": accept or "application/json", "User-Agent": "fabctl"}
        headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers |= {"Authorization": f"Bearer {login.token}"} if login.token else {}
        self._connection = self._connection or http.client.HTTPSConnection(
            login.host, login.port or 6443, timeout=login.timeout, context=self._context
        )
        try:
            self._connection.request(method, path, json.dumps(body) if body else None, headers)
            response = self._connection.getresponse()
            status, text = response.status, response.read()
        except (OSError, http.client.HTTPException, ValueError) as error:
            self.close()
            cause = "the token has a character that HTTP does not allow" if type(error) is ValueError else error
            raise ConnectionException(f"{where}: {cause}") from None
        try:
            answer = json.loads(text)
        except ValueError:
            answer = None
        if status // 100 != 2 and status not in tolerated:
            said = answer.get("message", "") if isinstance(answer, dict) else ""
            raise ConnectionException(f"{where}: {status} {'the credentials are refused' if status == 401 else said}")
        if status // 100 == 2 and not isinstance(answer, dict):
            raise ConnectionException(f"{where}: the answer is no JSON object")
        return status, answer if isinstance(answer, dict) else {}

    def each(self, path: str, names_only: bool = False) -> Iterator[Object]:
        """Every item of a list. A page that fails, as when the list expires, fails all of it."""
        token = ""
        while True:
            query = urlencode({"limit": PAGE, "continue": token})
            page = self.ask("GET", f"{path}?{query}", accept=_NAMES_ONLY * names_only)[1]
            if "items" not in page or (token and page["metadata"].get("continue") == token):
                raise ConnectionException(f"GET {path}: the answer is not the next page of a list")
            yield from page["items"] or ()
            if not (token := page["metadata"].get("continue")):
                return
