"""Each bad declaration of a cloud, beside the file, the line and the words of its error."""

import pytest

from fabric.errors import InputError
from tests.support import cloud

ACME, GLOBEX, MODELS = "tenants/acme.yaml", "tenants/globex.yaml", "services/models.yaml"
# The file that is edited, the old text and the new; then the place of the error, and words of its cause.
MISTAKES = [
    (GLOBEX, "theirs: [front]", "theirs: [k8s]", f"{ACME}:10", "needs both tenants' word"),
    (ACME, "theirs: [api]", "theirs: [apy]", f"{ACME}:10", "globex has no data network 'apy'"),
    (ACME, "  globex: {ours", "  models: {ours", f"{ACME}:10", "is no other tenant"),
    (GLOBEX, "tagged: true}", "tagged: true, ipv4: 198.51.100.0/24}", f"{ACME}:4", "overlaps 198.51.100.0/24"),
    (GLOBEX, "198.51.100.16/28", "198.51.100.0/28", f"{GLOBEX}:3", "both are routed in models"),
    (ACME, "[172.20.0.0/16]", "[10.0.0.0/8]", f"{ACME}:8", "overlaps the ipv4 pool"),
    (ACME, "[172.20.0.0/16]", "[198.51.100.4/30]", f"{ACME}:8", "lies in 198.51.100.0/28"),
    (ACME, "announce: [front]}", "announce: [frnt]}", f"{ACME}:8", "no routed network 'frnt'"),
    (ACME, "announce: [front]}", "announce: [rails]}", f"{ACME}:8", "another fabric than the gateway"),
    (ACME, ", accept: default", "", f"{ACME}:7", "accept is required"),
    (ACME, "hosts: dx", "hosts: dz", f"{ACME}:8", "'dz' is not a cabled gateway"),
    (ACME, "hosts: dx", "hosts: dx, nics: eth9", f"{ACME}:8", "no NIC 'eth9'"),
    (ACME, "hosts: dx", "hosts: [dx, fw]", f"{ACME}:8", "no room"),
    (ACME, "asn: 64512", "asn: 65102", f"{ACME}:8", "is that of leaf2"),
    (ACME, "asn: 64512", "asn: 65000", f"{ACME}:8", "is that of spine1"),
    (ACME, "asn: 64512", "asn: 65101", f"{ACME}:8", "is that of leaf1"),
    (ACME, "bgp: {asn: 64512}, accept: [172.20.0.0/16]", "accept: default", f"{ACME}:8", "take the packets of k8s"),
    (ACME, "  globex: {ours", "  provider: {ours", f"{ACME}:10", "is the provider's own"),
    (ACME, "bfd: true", "password_env: s3cret", f"{ACME}:7", "not the name of an environment variable"),
    (ACME, "peers:", "guards: false\npeers:", f"{ACME}:9", "only the guards keep"),
    (ACME, "peers:", "guards: true\npeers:", f"{ACME}:4", "cannot send from what it announces"),
    (ACME, "attach: routed", "attach: routed, uses: models, ipv4: 169.254.0.0/24", f"{ACME}:5", "not a range that"),
    (GLOBEX, "  api: {", "  back: {uses: boot}\n  api: {", f"{GLOBEX}:4", "is in a fabric where boot is"),
    (ACME, "dhcp_relay: boot", "dhcp_relay: models", f"{ACME}:3", "no DHCP service 'models'"),
    (ACME, "dhcp_relay: boot", "dhcp_relay: 172.20.0.5", f"{ACME}:3", "no way back to the leaves"),
    (GLOBEX, "  api: {", "  back: {dhcp_relay: boot}\n  api: {", f"{GLOBEX}:4", "another fabric than boot"),
    (MODELS, "ports: {tcp: 2049}\n", "", f"{ACME}:3", "a service lists its ports"),
    (MODELS, "accepted", "#", f"{ACME}:3", "until its risk is accepted"),
    (MODELS, "hosts: nfs", "hosts: nfs\nnetworks: {front: {uses: boot}}", f"{MODELS}:2", "cannot use another"),
    ("provider.yaml", "staging: boot", "\nstaging: bot", "provider.yaml:2", "no service 'bot'"),
    ("provider.yaml", "staging: boot", "peers: {}", "provider.yaml:1", "unknown key 'peers'"),
]


def problems(site):
    with pytest.raises(InputError) as raised:
        site.load()
    return raised.value.problems


@pytest.mark.parametrize(("file", "old", "new", "place", "words"), MISTAKES, ids=[row[-1] for row in MISTAKES])
def test_a_mistake_has_its_line_and_remedy(tmp_path, file, old, new, place, words):
    site = cloud.site(tmp_path, "eos")
    site.edit(file, old, new)

    found = problems(site)

    assert any(f"{one.file}:{one.line}" == place and words in one.cause and one.remedy for one in found), found
    assert "s3cret" not in str(found)


def test_fabrics_are_found_from_the_cabling_and_may_be_named(tmp_path):
    site = cloud.site(tmp_path, "eos")
    assert site.tenant("acme").fabrics["rail"] == "rspine" != site.tenant("acme").fabrics["leaf2"]

    site.edit("fabric.yaml", "rail: {", "rail: {fabric: backend, ")
    assert site.tenant("acme").fabrics["rspine"] == "backend"

    site.edit("fabric.yaml", "rspine: {", "rspine: {fabric: other, ")
    assert "is cabled to rspine of other" in problems(site)[0].cause


def test_a_bridged_network_joins_fabrics_that_have_no_name_and_is_refused_across_named_ones(tmp_path):
    site = cloud.site(tmp_path, "eos")
    site.edit(GLOBEX, "api: {nics: front,", "back: {}\n  api: {nics: [front, back],")
    assert site.tenant("acme").fabrics == {}

    site.edit("fabric.yaml", "rail: {", "rail: {fabric: backend, ")
    assert "api is bridged, and is on" in problems(site)[0].cause
