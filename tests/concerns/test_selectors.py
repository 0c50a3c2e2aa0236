import json

import pytest
from support.fleets import write
from support.hosts import describe

PROMOTE = "default_profile: assistant\nprofiles: {assistant: {bots: [telegram]}, coder: {}}\n"
SELECTOR = {
    "profile": "assistant",
    "defaultRoute": {"connectionId": None, "profile": "assistant"},
    "connectionProfiles": {"local": "assistant", "office": "assistant"},
    "_migrated": True,
}


def desktop_file(host, name="active-profile.json"):
    return host.home / ".config/Hermes" / name


def read(host, name="active-profile.json"):
    return json.loads(desktop_file(host, name).read_text())


def selected(host):
    return host.execute(host.command, "config", "path").strip()


def test_the_command_line_uses_the_declared_profile(hand_built):
    hand_built.converge(PROMOTE + "active_profile: coder")
    assert selected(hand_built) == str(hand_built.coder / "config.yaml")
    hand_built.converge(PROMOTE)
    assert selected(hand_built) == str(hand_built.root / "config.yaml")


def test_an_undeclared_selector_is_left_alone(empty):
    write(empty.root / "active_profile", "coder\n")
    write(desktop_file(empty), "not JSON")
    empty.converge("profiles: {coder: {}}")
    assert (empty.root / "active_profile").read_text() == "coder\n"
    assert desktop_file(empty).read_text() == "not JSON"


def test_a_promotion_repairs_every_local_name_and_no_remote_one(hand_built):
    write(desktop_file(hand_built), SELECTOR)
    overrides = {"assistant": {"token": "sealed-value"}, "default": {"mode": "old"}, "coder": {}}
    write(desktop_file(hand_built, "connection.json"), {"mode": "local", "profiles": overrides})
    remote = {"connections": [{"id": "office", "kind": "ssh", "remoteProfile": "assistant"}]}
    write(desktop_file(hand_built, "connections.json"), remote)

    report = hand_built.converge(PROMOTE)

    assert read(hand_built) == {
        "profile": "default",
        "defaultRoute": {"connectionId": None, "profile": "default"},
        "connectionProfiles": {"local": "default", "office": "assistant"},
        "_migrated": True,
    }
    assert read(hand_built, "connection.json")["profiles"] == {
        "default": {"token": "sealed-value"},
        "coder": {},
    }
    assert read(hand_built, "connections.json") == remote
    assert "sealed-value" not in describe(report)


def test_a_declared_desktop_profile_leaves_a_remote_default_route(hand_built):
    route = {"connectionId": "office", "profile": "assistant"}
    write(desktop_file(hand_built), {**SELECTOR, "defaultRoute": route})
    hand_built.converge(PROMOTE + "desktop: {profile: coder}")
    selector = read(hand_built)
    assert (selector["profile"], selector["connectionProfiles"]["local"]) == ("coder", "coder")
    assert selector["defaultRoute"] == route


def test_a_selector_that_goes_stale_again_is_repaired(hand_built):
    hand_built.converge(PROMOTE)
    write(desktop_file(hand_built), {"profile": "assistant"})
    hand_built.converge()
    assert read(hand_built) == {"profile": "default"}


@pytest.mark.parametrize("spelling", ["Coder", " coder ", "coder\r\n"])
def test_selectors_follow_a_rename_however_they_spell_the_name(empty, spelling):
    write(empty.coder / "SOUL.md", "Coder.")
    write(empty.root / "active_profile", spelling.encode())
    write(desktop_file(empty), {"profile": spelling.rstrip("\r\n")})
    empty.converge("profiles: {dev: {renamed_from: coder}}")
    assert selected(empty) == str(empty.root / "profiles/dev/config.yaml")
    assert read(empty) == {"profile": "dev"}


def test_a_declared_selector_loses_its_byte_order_mark(empty):
    write(desktop_file(empty), '\ufeff{"profile": "default"}')
    empty.converge("desktop: {profile: default}")
    assert read(empty) == {"profile": "default"}


def test_a_broken_selector_is_not_overwritten(empty):
    write(desktop_file(empty), '{"profile": ')
    assert "active-profile.json is not valid JSON" in empty.refusal("desktop: {profile: default}")
