"""The server as a process: many clients, kills, TLS and signals. `make bench PARTS=service` runs larger drills."""

import datetime
import ipaddress
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.site import run

pytestmark = pytest.mark.slow


def certificate_for_loopback(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=fabctl"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    return path


def test_clients_at_once_share_nothing_and_lose_nothing(either_database, tmp_path):
    from benchmarks import served

    pem = certificate_for_loopback(tmp_path / "server.pem")
    root, trust = served.small_fabric(tmp_path / "fabric", 8), ssl.create_default_context(cafile=pem)
    with served.Server(root, "--tls-cert", pem, verify=trust) as server:
        jobs, lost_fights = served.crowd(server, clients=6, pause=0.3)

        assert (jobs, lost_fights >= 5, server.url[:6]) == (9, True, "https:")
        second = run("-i", root, "serve", "--port", 0)
        assert (second.exit_code, "another server runs" in second.stderr) == (2, True)
        server.process.terminate()
        assert server.process.wait() == 0
        assert server.secret not in server.log.read_text()


def test_a_killed_server_comes_to_the_old_state_or_the_new(either_database, tmp_path):
    from benchmarks import served

    with served.Server(served.small_fabric(tmp_path / "fabric", 3)) as server:
        _, states = served.kills(server, rounds=1, seed=5)

    assert states.total() == 1
    assert states.keys() <= {"done", "undone"}
