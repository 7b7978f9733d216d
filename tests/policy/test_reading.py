"""Each bad policy gets its line, its cause and a remedy."""

import json

import jsonschema
import pytest
import yaml

from fabric.errors import InputError
from fabric.policy import reading
from tests.support.policies import policy
from tests.support.site import ROOT, run

ACCEPT = "accepted:\n  - {rule: leak, from: a, to: b, reason: why, until: 2030-01-01}"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("hypervisor: [a:b]", 2, "did you mean 'hypervisors'"),
        ("hypervisors:\n  - leaf1:Ethernet1\n  - leaf1", 4, "a device and its port"),
        ("hypervisors:\n  - leaf1: Ethernet1", 3, "no blank after the colon"),
        ("tenants:\n  a: [x]\n  b: [x]", 4, "one owner"),
        ("tenants:\n  a: [b]\n  b: [x]", 3, "a tenant itself"),
        ("tenants: {a: [x, default]}", 2, "is no tenant"),
        ("tenants: {default: [x]}", 2, "is no tenant"),
        ("tenants: {a: []}", 2, "empty"),
        ("services: {s: {users: [a]}}", 2, "prefixes is required"),
        ("services: {s: {users: [s], prefixes: 10.0.0.0/8}}", 2, "uses itself"),
        ("services: {s: {users: [default], prefixes: 10.0.0.0/8}}", 2, "is no tenant"),
        ("services: {s: {users: [a], prefixes: 10.0.0.1/8}}", 2, "write 10.0.0.0/8"),
        ("services: {s: {users: [a], prefixes: [{a: b}]}}", 2, "not a prefix"),
        ("tenants: {a: [x, y]}\nservices: {s: {users: [x], prefixes: '::/0'}}", 3, "a part of the tenant a"),
        ("links:\n  - [a:b]", 3, "two different ends"),
        ("links: [a:b, c:d]", 2, "wrong shape"),
        ("gateways: [{name: fw}]", 2, "at is required"),
        (ACCEPT.replace(", until: 2030-01-01", ""), 3, "until is required"),
        (ACCEPT.replace("why", '" "'), 3, "empty"),
        (ACCEPT.replace("2030-01-01", "2030-02-30"), 3, "not a date"),
        (ACCEPT.replace("leak", "unreadable"), 3, "not allowed"),
        (ACCEPT.replace("leak", "underlay"), 3, "to: default"),
        (ACCEPT.replace("to: b", "to: b, plane: ip4"), 3, "did you mean 'ipv4'"),
        ("links: []\nlinks: []", 3, "given twice"),
    ],
)
def test_a_bad_entry(text, line, words):
    with pytest.raises(InputError) as raised:
        policy(text)

    (problem,) = raised.value.problems
    assert (problem.file, problem.line) == ("policy.yaml", line)
    assert words in str(problem)


@pytest.mark.parametrize("text", ["", "- a", "format: 2", "tenants: {}", "format: [1]", "format: 1\n\tlinks:"])
def test_a_file_that_is_no_policy_of_this_format(text):
    with pytest.raises(InputError):
        reading.read(text, "policy.yaml")


def test_the_manuals_example_is_valid_and_fits_the_schema():
    text = (ROOT / "docs/how-to/audit.md").read_text().split("```yaml\n")[1].split("```")[0]
    validator = jsonschema.Draft7Validator(json.loads(run("schema", "policy").stdout))
    data = yaml.load(text, yaml.BaseLoader)

    assert reading.read(text, "policy.yaml").spec.model_fields_set == set(data) == set(validator.schema["properties"])
    assert validator.is_valid(data)
    assert not validator.is_valid(data | {"hypervisors": ["leaf1"]})
