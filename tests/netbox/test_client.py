"""What is refused before anything is sent."""

import socket

import pytest

from fabric.errors import InputError
from fabric.netbox.client import Client


@pytest.mark.parametrize(
    "url", ["netbox", "ftp://127.0.0.1", "https://me:hunter2@127.0.0.1", "https://[", "http://a:b"]
)
def test_an_address_that_is_none_is_not_quoted(url):
    with pytest.raises(InputError, match="not the address of a NetBox") as error:
        Client(url)

    assert "hunter2" not in str(error.value)


def test_http_to_another_machine_must_be_asked_for():
    with pytest.raises(InputError, match="--allow-http"):
        Client("http://netbox.invalid")


@pytest.mark.parametrize("token", ["", "Bearer hunter2", "hunter2\nX: y", "hunter2é"])
def test_a_token_that_is_none_is_not_quoted(monkeypatch, token):
    monkeypatch.setenv("FABCTL_NETBOX_TOKEN", token)

    with pytest.raises(InputError, match="FABCTL_NETBOX_TOKEN") as error:
        Client("http://127.0.0.1")

    assert "hunter2" not in str(error.value)


def test_a_netbox_that_is_down(monkeypatch, empty):
    monkeypatch.setenv("FABCTL_NETBOX_TOKEN", "token")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = empty.run("netbox", "pull", "--url", f"http://127.0.0.1:{deaf.getsockname()[1]}")

    assert result.exit_code == 2
    assert "no whole answer came (ConnectionError)" in result.stderr
