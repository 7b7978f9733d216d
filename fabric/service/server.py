"""Starting a server: its socket, TLS, and the rule that one store has one server."""

import gc
import ipaddress
import socket
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import uvicorn

from fabric.collect import signals
from fabric.deploy.journal_storage import locked_file
from fabric.errors import InputError, Problem
from fabric.intent.location import STATE
from fabric.service import app, git
from fabric.service.settings import Settings
from fabric.service.state import Service
from fabric.service.worker import Worker
from fabric.store import tokens
from fabric.store.database import Advisory


class Listener(NamedTuple):
    """Where a server listens, and who provides TLS."""

    host: str
    port: int
    certificate: Path | None = None
    key: Path | None = None
    behind_proxy: bool = False

    def check(self) -> tuple[socket.AddressFamily, str]:
        """Return the address to bind. Raises InputError where tokens would cross a network in the clear."""
        try:
            family, _, _, _, (address, *_) = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)[0]
        except (OSError, UnicodeError):
            raise InputError(
                Problem("--host", None, f"there is no address {self.host!r}", "give one of this machine's")
            ) from None
        if not (ipaddress.ip_address(address).is_loopback or self.certificate or self.behind_proxy):
            remedy = "give --tls-cert and --tls-key, or --behind-tls-proxy if a proxy provides TLS"
            raise InputError(Problem("--host", None, f"{self.host} is not loopback, so it needs TLS", remedy))
        if self.certificate:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.certificate, self.key, password="")
            except OSError as error:
                cause, remedy = f"cannot load it with its key: {error.strerror}", "give both in PEM, with no passphrase"
                raise InputError(Problem(str(self.certificate), None, cause, remedy)) from None
        return family, str(address)

    def bind(self) -> socket.socket:
        """Open the socket."""
        family, address = self.check()
        try:
            listening = socket.create_server((address, self.port), family=family, backlog=2048)
        except OSError as error:
            cause = f"cannot listen on {address}, port {self.port}: {str(error.strerror).partition(' (')[0]}"
            raise InputError(Problem("--port", None, cause, "choose another --port or --host")) from None
        # Connections inherit it. Without it, each reply waits 40 ms between its header and its body.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listening


@contextmanager
def _only_server(service: Service) -> Iterator[None]:
    """Jobs change one work tree, so a second server would run some in another."""
    with ExitStack() as stack:
        is_only = stack.enter_context(locked_file(service.root / STATE / "serve.lock"))
        if is_only and service.store.is_shared:
            is_only = stack.enter_context(service.store.locked(Advisory.SERVER)) is not None
        if not is_only:
            raise InputError(Problem("serve", None, "another server runs for this fabric", "use it, or stop it first"))
        yield


def serve(root: Path, settings: Settings, listener: Listener, say: Callable[[str], None]) -> None:
    """Serve an inventory until a signal comes, and then finish the job that is running."""
    # The command line holds the collector back, which suits a process that soon ends.
    gc.set_threshold(100_000, 20, 20)
    # A read waits this long for the interpreter at each query, while a check computes.
    sys.setswitchinterval(0.0005)
    with listener.bind() as listening, suppress(KeyboardInterrupt), signals.command():
        service = Service(root, settings)
        with _only_server(service):
            if git.ensure_repository(service.root):
                say("Made a git repository for the inventory, as each change becomes a commit.")
            config = uvicorn.Config(
                app.create(service),
                ssl_certfile=listener.certificate,
                ssl_keyfile=listener.key,
                log_config=None,
                access_log=False,
                server_header=False,
                lifespan="off",
                timeout_graceful_shutdown=10,
            )
            host = f"[{listener.host}]" if ":" in listener.host else listener.host
            say(
                f"Serving {root} at {'https' if listener.certificate else 'http'}://{host}:{listening.getsockname()[1]}"
            )
            if not any(token.state == "active" for token in tokens.every(service.store)):
                say("Nobody can get in yet. Make a token with `fabctl token create --role admin`.")
            with Worker(service).in_the_background():
                uvicorn.Server(config).run([listening])
