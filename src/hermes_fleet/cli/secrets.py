"""`hermes-fleet secrets`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import fleet_option

if TYPE_CHECKING:
    from ..declaration.secrets.store import Store


# Click would repeat a stray argument, which may be the value.
_TAKING_ALL = {"allow_extra_args": True, "ignore_unknown_options": True}


@click.group()
def secrets() -> None:
    """The fleet's encrypted store, which is safe to commit."""


@contextmanager
def _opened(fleet: Path) -> Iterator[Store]:
    from ..declaration.secrets import store

    with store.locked(fleet):
        if (found := store.read(fleet)) is None:
            raise click.UsageError(f"{fleet} has no store; run `hermes-fleet secrets init`")
        yield found


def _announce(identity: str) -> None:
    from ..declaration.secrets import keys

    click.echo(
        f"The key is in {keys.file_of(identity)}. Keep a copy: nothing else opens the store. "
        f"In CI, give it as {keys.VARIABLE}.",
        err=True,
    )


def create_store(fleet: Path) -> Store:
    from ..declaration.secrets import keys, store

    created = store.Store(keys.create())
    store.write(fleet, created)
    _announce(created.key_identity)
    return created


@secrets.command()
@fleet_option
def init(fleet: Path) -> None:
    """Create the store, and its key outside the fleet."""
    from ..declaration.fleet import require_fleet
    from ..declaration.secrets import store

    require_fleet(fleet)
    with store.locked(fleet):
        if store.read(fleet):
            raise click.UsageError(f"{store.FILE} exists; `secrets rekey` gives it a new key")
        create_store(fleet)


@secrets.command("set", context_settings=_TAKING_ALL)
@click.argument("name")
@fleet_option
def set_secret(fleet: Path, name: str) -> None:
    """Store a value from standard input, or from a hidden prompt."""
    from ..declaration.secrets import store

    if click.get_current_context().args:
        raise click.UsageError(
            "give the value on standard input or at the prompt, not as an argument"
        )
    if not store.NAME.fullmatch(name):
        # It is not repeated: it may be the value, typed in the wrong place.
        raise click.UsageError("a secret's name has up to 200 letters, digits and . @ _ -")
    # Not under the lock: somebody may take long to type.
    value = click.prompt("Value", hide_input=True, err=True) if sys.stdin.isatty() else _piped()
    with _opened(fleet) as found:
        found.set(name, value)
        store.write(fleet, found)
    click.echo(f"Stored. Refer to it as `!secret {name}`.")


def _piped() -> str:
    from ..declaration.secrets.store import MAX_VALUE_BYTES

    content = sys.stdin.buffer.read(MAX_VALUE_BYTES + 1)
    if len(content) > MAX_VALUE_BYTES:
        raise click.UsageError(f"the value is over the limit of {MAX_VALUE_BYTES >> 10} KiB")
    try:
        value = content.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise click.UsageError("the value is not UTF-8 text") from None
    if not value:
        raise click.UsageError("standard input is empty; nothing was stored")
    return value


@secrets.command("list")
@fleet_option
def list_secrets(fleet: Path) -> None:
    """Print the names. It needs no key."""
    with _opened(fleet) as found:
        for name in found.tokens:
            click.echo(name)


@secrets.command()
@click.argument("name")
@fleet_option
def remove(fleet: Path, name: str) -> None:
    """Take a secret that no declaration uses out of the store. It stays on the hosts."""
    from ..declaration.fleet import find_secret_uses
    from ..declaration.secrets import store

    with _opened(fleet) as found:
        if found.tokens.pop(name, None) is None:
            raise click.UsageError("there is no such secret; `secrets list` has the names")
        if positions := find_secret_uses(fleet, name):
            raise click.UsageError(
                f"the secret {name} is used in {', '.join(map(str, positions))}, so it was not "
                "removed; declare its keys `!absent`, or take them out, first"
            )
        store.write(fleet, found)
    click.echo("Removed from the store. Hosts keep it until its key is declared `!absent`.")


@secrets.command()
@fleet_option
def rekey(fleet: Path) -> None:
    """Encrypt every value under a new key. The old key's file stays."""
    from ..declaration.secrets import store

    with _opened(fleet) as found:
        renewed = found.rekeyed()
        store.write(fleet, renewed)
    _announce(renewed.key_identity)
