import pytest

from hermes_fleet.host.formats.trees import ABSENT
from hermes_fleet.host.planning import redaction


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model.api_key", "hunter2"),
        ("x.clientSecret", "hunter2"),
        ("db.password", 24682468),
        ("mcp_servers.a.headers.X-Anything", "hunter2"),
        ("mcp_servers.a.env.ANYTHING", "hunter2"),
        ("mcp_servers.a.args", ["--api-key", "hunter2"]),
        ("mcp_servers.a.args", ["--token=hunter2"]),
        ("providers", [{"name": "a", "api_key": "hunter2"}]),
        ("model.base_url", "https://me:hunter2@example.net/v1"),
        ("model.base_url", "https://example.net/v1?code=hunter2"),
        ("quick.command", "curl -H 'Authorization: Bearer hunter2'"),
        ("mcp_servers.a", {"args": ["-u", "bob:hunter2"]}),
        ("mcp_servers.a.url", "https://example.net/api/mcp/s/hunter2/mcp"),
        ("note", "Authorization: token hunter2"),
        ("note", "use ghp_hunter2abcdefghijklmnopq"),
        ("anything", "copied from-the-env-file here"),
    ],
)
def test_a_credential_is_masked_on_both_sides_of_a_diff(key, value):
    for old, new in ((value, ABSENT), (ABSENT, value), (value, "other")):
        line = redaction.change(tuple(key.split(".")), old, new, {"from-the-env-file"})
        assert key in line
        assert not any(secret in line for secret in ("hunter2", "2468", "from-the-env"))


def test_what_a_secret_replaces_is_masked_too():
    assert (
        redaction.change(("plain",), "old", "new-secret", {"new-secret"})
        == "~ plain: (secret) -> (secret)"
    )


def test_ordinary_values_are_shown():
    assert redaction.change(("model", "max_tokens"), 1, 2, ()) == "~ model.max_tokens: 1 -> 2"
    assert (
        redaction.change(("model", "base_url"), ABSENT, "http://a/v1", ())
        == '+ model.base_url: "http://a/v1"'
    )
