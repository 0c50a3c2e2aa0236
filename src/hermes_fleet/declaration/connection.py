"""The connection data that a host or group may set, listed so that `check` needs no pyinfra."""

from __future__ import annotations

KEYS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(
        (
            "ssh_hostname",
            "ssh_user",
            "ssh_password",
            "ssh_key",
            "ssh_key_password",
            "ssh_config_file",
            "ssh_known_hosts_file",
            "ssh_strict_host_key_checking",
            "ssh_file_transfer_protocol",
            "_sudo_password",
            "_sudo_user",
            "_temp_dir",
            "python_interpreter",
        ),
        str,
    ),
    **dict.fromkeys(("ssh_allow_agent", "ssh_look_for_keys", "ssh_forward_agent", "_sudo"), bool),
    **dict.fromkeys(("ssh_port", "ssh_connect_retries"), int),
    **dict.fromkeys(("ssh_connect_retry_min_delay", "ssh_connect_retry_max_delay"), (int, float)),
}
REMOVED_KEYS = {
    "ssh_paramiko_connect_kwargs": (
        "has no equivalent in OpenSSH; use `ssh_user`, `ssh_port`, `ssh_key`, `ssh_password` and "
        "`--timeout`, and put other options into ~/.ssh/config or an `ssh_config_file`"
    )
}
_HOST_KEY_POLICIES = ("ask", "yes", "accept-new", "no", "off")


def mistake(key: str, value: object) -> str | None:
    expected = KEYS[key]
    if isinstance(value, expected):
        return _check_text(key, value) if isinstance(value, str) else None
    names: dict[object, str] = {str: "text; quote it", bool: "true or false"}
    return f"must be {names.get(expected, 'a number')}"


def _check_text(key: str, value: str) -> str | None:
    if key == "ssh_strict_host_key_checking" and value not in _HOST_KEY_POLICIES:
        return f"must be one of {', '.join(_HOST_KEY_POLICIES)}"
    if key == "python_interpreter" and not value.startswith("/"):
        return "must be an absolute path, such as /usr/bin/python3.12"
    if key.endswith("_password") and "\n" in value.rstrip("\n"):
        return "must be a single line"
    return None
