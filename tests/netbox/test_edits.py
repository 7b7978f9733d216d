"""Edits to the inventory's texts."""

import difflib

import pytest

from fabric.errors import InputError
from fabric.netbox import diff, yaml_edit
from fabric.netbox.draft import Draft
from fabric.netbox.sheet_edit import Sheet


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "hosts: b[1-2]\n"),
        ("# Note", "# Note\nhosts: b[1-2]\n"),
        ("vrf: x\n# End\n", "vrf: x\nhosts: b[1-2]\n# End\n"),
        ("hosts:  # none yet\nvrf: x\n", "hosts: b[1-2]  # none yet\nvrf: x\n"),
        ("hosts: []\n", "hosts: b[1-2]\n"),
        ("description: Zoë 🙂\nhosts: 'a[1-3]' # x\n", "description: Zoë 🙂\nhosts: a[2-3],b[1-2] # x\n"),
        ("hosts: >\n  a1\n  a2\nvrf: x\n", "hosts: a2,b[1-2]\nvrf: x\n"),
        ("{hosts: a1, vrf: x}\n", '{hosts: "b[1-2]", vrf: x}\n'),
        ("hosts: [a1, a2]\n", 'hosts: ["b[1-2]", a2]\n'),
        ("hosts: [a2, a1]\n", 'hosts: ["b[1-2]", a2, ]\n'),
        ("hosts:\n  - a1\n  - a2  # two\nvrf: x\n", "hosts:\n  - a2  # two\n  - b[1-2]\nvrf: x\n"),
        ("hosts:\n  - a2\n  - a1  # one\n", "hosts:\n  - a2\n  # one\n  - b[1-2]\n"),
        ("hosts:\n- a1\n", "hosts:\n- b[1-2]\n"),
        ("hosts:\n- a[1-3] # x\n", "hosts:\n- a[2-3] # x\n- b[1-2]\n"),
    ],
)
def test_hosts_change_and_nothing_else(before, after):
    assert yaml_edit.with_hosts(before, "t.yaml", ["b1", "b2"], ["a1"]) == after


def test_a_host_called_null_stays_text():
    assert yaml_edit.with_hosts("", "t.yaml", ["null"], []) == 'hosts: "null"\n'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("devices:  # all\nformat: 1\n", "devices:  # all\n  a: {asn: 1}\nformat: 1\n"),
        ("devices: {}\n", "devices:\n  a: {asn: 1}\n"),
        ("devices: {b: {}}\n", "devices: {b: {}, a: {asn: 1}}\n"),
        ("devices:\n  a:\n  b: {}\n", "devices:\n  a: {asn: 1}\n  b: {}\n"),
        ("devices:\n  a: { role: leaf, }\n", "devices:\n  a: { role: leaf, asn: 1, }\n"),
        (
            "devices:\n b:\n  pci:\n   x:\n   - y\n\n# c\n",
            "devices:\n b:\n  pci:\n   x:\n   - y\n a: {asn: 1}\n\n# c\n",
        ),
        ("devices:\n  b: &b {asn: 2}\n  a: {<<: *b}\n", "devices:\n  b: &b {asn: 2}\n  a: {<<: *b, asn: 1}\n"),
        ("devices:\n b: &b {}\n a:\n  <<: *b\n", "devices:\n b: &b {}\n a:\n  <<: *b\n  asn: 1\n"),
    ],
)
def test_a_device_changes_and_nothing_else(before, after):
    assert yaml_edit.with_devices(before, "fabric.yaml", {"a": {"asn": "1"}}) == after


def test_a_value_that_an_alias_shares_is_left_to_the_user():
    with pytest.raises(InputError, match="by hand"):
        yaml_edit.with_devices("devices:\n  b: &b {asn: 2}\n  a: *b\n", "fabric.yaml", {"a": {"asn": "1"}})
    with pytest.raises(InputError, match="by hand"):
        yaml_edit.with_hosts("hosts: &h a1\ngroups: {g: *h}\n", "t.yaml", ["b1"], [])


@pytest.mark.parametrize("name", ["007", "1e5", "1-2", "1.10", "dec1", "3-March", "TRUE", "=A1"])
def test_a_name_stays_text_in_a_spreadsheet(name):
    sheet = Sheet("")
    sheet.added.append({"host": name, "nic": "eth0", "role": "front", "device": "ib1", "port": "17"})

    assert sheet.text().endswith(f"\n'{name},eth0,front,ib1,17\n")
    assert Sheet(sheet.text()).rows[0].cells["host"] == name


def test_a_new_column_joins_each_repeat_of_the_header():
    sheet = Sheet("host,nic,role,device,port\na,b,c,d,e\nhost,nic,role,device,port\nf,g,h,i,j")
    sheet.rows[1].changes["mac"] = "02:00:00:00:00:01"

    assert [row.cells["mac"] for row in Sheet(sheet.text()).rows] == ["", "02:00:00:00:00:01"]


def test_a_file_that_was_edited_meanwhile_is_not_overwritten(empty):
    draft = Draft(empty.root, prune=False)
    draft.after["fabric.yaml"] = draft.read("fabric.yaml") + "workers: 2\n"
    empty.append("fabric.yaml", "# Mine\n")

    with pytest.raises(InputError, match="edited during the pull"):
        draft.write()


@pytest.mark.parametrize(
    ("old", "new"), [("abcdefghijklmn", "aXcdefghijklnY"), ("a-Xb--c", "a-Yb--Zc"), ("abc", "cab"), ("ab", "")]
)
def test_the_diff_is_difflibs(old, new):
    expected = difflib.unified_diff(list(old), list(new), "a/f", "b/f", lineterm="")

    assert list(diff.unified("f", "\n".join(old), "\n".join(new))) == list(expected)
