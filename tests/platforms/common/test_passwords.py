"""BGP passwords: which placeholders are filled in, which values are refused, and what a rollback gets back."""

import pytest

from fabric.model import facts as f
from fabric.platforms.common import passwords

SESSIONS = [f.Neighbor("acme", frozenset({"ipv4"}), password_env="ACME_BGP")]


@pytest.mark.parametrize(
    "command",
    [
        "      neighbor 169.254.10.1 password 0 {}",
        "  password {}",
        "nv set vrf acme router bgp peer-group hosts password '{}'",
    ],
)
def test_a_password_command_is_filled_in(command):
    commands = [command.format("${ACME_BGP}")]

    assert passwords.asked_for(commands, SESSIONS) == {"ACME_BGP"}
    assert passwords.filled(commands, {"ACME_BGP": "s3cret"}) == [command.format("s3cret")]


@pytest.mark.parametrize(
    "command",
    [
        "   description ${ACME_BGP}",
        "   description neighbor 10.0.0.1 password ${ACME_BGP}",
        "banner login password ${ACME_BGP}",
        "neighbor 10.0.0.1 password ${HOME}",
    ],
)
def test_no_other_placeholder_is(command):
    assert not passwords.asked_for([command], SESSIONS)
    assert passwords.filled([command], {"ACME_BGP": "s3cret"}) == [command]


@pytest.mark.parametrize("value", ["", "xy zzy", "xyzzy\nend", 'xy"zzy', "xyzzy?", "xy;zzy", "-xyzzy", "xyzzy" * 17])
def test_a_value_that_could_be_read_as_more_than_a_password_is_refused_by_name(value, monkeypatch):
    monkeypatch.setenv("ACME_BGP", value)

    with pytest.raises(passwords.UnusablePassword, match="ACME_BGP") as refusal:
        passwords.value_of("ACME_BGP")
    assert "zzy" not in f"{refusal.value} {refusal.value.remedy}"


def test_a_login_is_never_sent_as_a_bgp_password(monkeypatch):
    monkeypatch.setenv("FABCTL_PASSWORD_LEAF1", "xyzzy")

    with pytest.raises(passwords.UnusablePassword, match="is a login"):
        passwords.value_of("FABCTL_PASSWORD_LEAF1")


def test_a_masked_password_gets_its_placeholder_back_only_in_its_own_session():
    config = """router bgp 1
 vrf a
  neighbor 10.0.0.1 password {}
  neighbor 10.0.0.1 description fabctl.password.A
  neighbor 10.0.0.2 password <removed>
 vrf b
  neighbor 10.0.0.1 password <removed>
  neighbor 10.0.0.3
   description fabctl.password.B
   password {}
  neighbor 10.0.0.4
   password <removed>"""

    assert passwords.with_placeholders(config.format("<removed>", "<removed>")) == config.format("${A}", "${B}")
