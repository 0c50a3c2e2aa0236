"""Compares the history that a local server gives with a profile's state.db."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

SECONDS = 30
_PAGE = 100


@dataclass(repr=False)
class Server:
    address: str
    port: int
    headers: dict[str, str]

    def request(self, path: str, headers: dict[str, str]) -> Any:
        # Slow to import, and most hosts have no server to ask.
        import httpx

        host = f"[{self.address}]" if ":" in self.address else self.address
        origin = f"http://{host}:{self.port}"
        try:
            # A proxy from the environment would be handed the key.
            return httpx.get(origin + path, headers=headers, timeout=SECONDS, trust_env=False)
        except httpx.TransportError as error:
            raise AssertionError(f"{origin} does not answer ({type(error).__name__})") from None

    def get(self, path: str, what: str) -> Any:
        response = self.request(path, self.headers)
        status = response.status_code
        assert status not in (401, 403), "it rejects its key; it runs with another one"
        assert status == 200, f"asking for {what} gives HTTP {status}"
        return response.json()


def query(home: Path, sql: str, *parameters: str) -> list[Any]:
    path = home / "state.db"
    if not path.exists():
        return []
    with path.open("rb") as file:
        uses_wal = file.read(19)[18:] == b"\x02"
    # Without its log, nobody has it open. A reader would create one, and could not remove it.
    is_idle = uses_wal and not Path(f"{path.resolve()}-wal").exists()
    uri = f"{path.as_uri()}?mode=ro&immutable={int(is_idle)}"
    try:
        with closing(sqlite3.connect(uri, SECONDS, uri=True)) as database:
            return database.execute(sql, parameters).fetchall()
    except sqlite3.Error as error:
        raise AssertionError(f"{path} cannot be read ({error.sqlite_errorname})") from None


def _sessions(home: Path) -> dict[str, bool]:
    """Each session, and whether it must be listed: Hermes folds chains and hides some kinds."""
    columns = {row[1] for row in query(home, "PRAGMA table_info(sessions)")}
    conditions = [
        "parent_session_id IS NULL",
        "id NOT IN (SELECT parent_session_id FROM sessions WHERE parent_session_id IS NOT NULL)",
        "NOT instr(coalesce(model_config, ''), '_delegate_from')",
        *(f"{flag} = 0" for flag in columns & {"archived", "hidden"}),
    ]
    sql = f"SELECT id, {' AND '.join(conditions)} FROM sessions"
    return dict(query(home, sql)) if columns else {}


def _items(body: dict[str, Any], name: str) -> Any:
    """The API server has its lists under `data`, and the desktop backend under their name."""
    return body["data" if "data" in body else name]


def compare(server: Server, home: Path) -> bool:
    """Says whether there were messages to fetch."""
    status = server.request("/api/sessions", {}).status_code
    assert status in (401, 403), f"a request without the key is not rejected (HTTP {status})"

    # Chats go on meanwhile, so the database is read on both sides of the request.
    before = _sessions(home)
    listing = _items(server.get(f"/api/sessions?limit={_PAGE}", "sessions"), "sessions")
    after = _sessions(home)
    listed = {session["id"] for session in listing}
    foreign = listed - before.keys() - after.keys()
    assert not foreign, f"{home}/state.db lacks {len(foreign)} of the sessions that it lists"
    if len(listing) < _PAGE:
        omitted = [key for key in before.keys() - listed if before[key] and after.get(key)]
        assert not omitted, f"it omits {len(omitted)} of the sessions in {home}/state.db"

    # The shortest, as 0.19's API server sends a whole session at once.
    for session in sorted(listing, key=lambda session: session.get("message_count") or 0):
        if query(
            home, "SELECT 1 FROM messages WHERE session_id = ? AND active LIMIT 1", session["id"]
        ):
            _compare_messages(server, home, session["id"])
            return True
    return False


def _compare_messages(server: Server, home: Path, session: str) -> None:
    path = f"/api/sessions/{quote(session, safe='')}/messages?limit={_PAGE}"
    messages = _items(server.get(path, "a session's messages"), "messages")
    assert messages, f"it gives no messages for a session that has some in {home}/state.db"
    last = messages[-1]
    stored = query(home, "SELECT session_id, role FROM messages WHERE id = ?", last["id"])
    assert stored == [(last["session_id"], last["role"])], (
        f"it gives a message that is not in {home}/state.db"
    )
