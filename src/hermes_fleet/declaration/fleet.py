"""A fleet directory: its hosts, each with its merged and validated declaration."""

from __future__ import annotations

import functools
import itertools
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from . import bots, connection, document, layer_files, layers, resolving, shipping, validation
from .desired import Desired
from .document import Document
from .layer_files import LayerFiles
from .problems import DeclarationError, Location, Position, Problem
from .resolving import Secrets

INVENTORY = "inventory/hosts.yaml"
GROUP_DATA = "group_data"
HOST_DATA = "host_data"
LAB = ".lab"
LAB_INVENTORY = f"{LAB}/hosts.yaml"
LAB_NOTICE = (
    "The lab is up, so its hosts stand in for the inventory's (`hermes-fleet lab down` ends that)."
)

# With "hosts", a host need not have a declaration yet.
Needs = Literal["secrets", "names of secrets", "hosts"]

_SECRETS: dict[Needs, Secrets] = {"secrets": "read", "names of secrets": "check"}
_GROUP_KEYS = {"hermes", "data", *connection.KEYS}
_GROUP_NAME = re.compile(r"[A-Za-z][\w-]*")


@dataclass(frozen=True, repr=False)
class FleetHost:
    name: str
    groups: list[str]
    # What pyinfra gets as host data.
    data: dict[str, Any]
    desired: Desired
    # For a lab's directory host, the directory.
    directory: Path | None
    # All that the files say about it.
    source: Document


@dataclass(frozen=True)
class Fleet:
    directory: Path
    hosts: dict[str, FleetHost]
    is_lab: bool


def require_fleet(directory: Path) -> None:
    found = LayerFiles(directory, "inventory").by_owner["hosts"]
    if others := [file for file in found if file != INVENTORY]:
        raise DeclarationError.at(Position(others[0]), f"is not read; the hosts go in {INVENTORY}")
    if not (directory / INVENTORY).exists():
        advice = "is missing; pass --fleet, or start a fleet with `hermes-fleet init DIR`"
        raise DeclarationError.at(Position(str(directory / INVENTORY)), advice)


def host_files(directory: Path, host: str) -> list[str]:
    return LayerFiles(directory, HOST_DATA).by_owner.get(host, [])


def find_secret_uses(directory: Path, name: str) -> list[Position]:
    """Where the fleet's YAML files have `!secret name`, whether or not a host gets that key."""
    layer_names = (LayerFiles(directory, kind).by_owner for kind in (GROUP_DATA, HOST_DATA))
    files = [file for by_owner in layer_names for files in by_owner.values() for file in files]
    files += [file for file in (INVENTORY, LAB_INVENTORY) if (directory / file).exists()]
    positions = set()
    for file in files:
        layer = document.read(directory, file)
        locations = _find_value(layer.value, document.Secret(name), ())
        positions |= {layer.positions[location] for location in locations}
    return sorted(positions)


def _find_value(tree: Any, value: Any, location: Location) -> Iterator[Location]:
    if isinstance(tree, dict | list):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _find_value(item, value, (*location, key))
    elif tree == value:
        yield location


@functools.cache
def load(directory: Path, needs: Needs = "secrets") -> Fleet:
    """While a lab is up, its hosts replace the inventory's, so that no real host is reached."""
    require_fleet(directory)
    is_lab = (directory / LAB_INVENTORY).exists()
    loader, secrets = _Loader(directory, needs == "hosts"), _SECRETS.get(needs, "ignore")
    hosts = loader.hosts(INVENTORY, "ignore" if is_lab and secrets == "read" else secrets)
    if is_lab:
        hosts = loader.hosts(LAB_INVENTORY, secrets)
    # A stray file is no reason to keep a rollback or a backup from running.
    notices = loader.check_file_names() if needs != "hosts" else []
    if loader.problems:
        raise DeclarationError(loader.problems)
    for notice in notices:
        logging.getLogger(__name__).warning(notice)
    return Fleet(directory, hosts, is_lab)


class _Loader:
    def __init__(self, directory: Path, may_be_empty: bool) -> None:
        self._directory = directory
        self._may_be_empty = may_be_empty
        self._files = shipping.Sources(directory)
        self.problems: list[Problem] = []
        self._groups: dict[str, Document] = {}
        self._group_files = LayerFiles(directory, GROUP_DATA)
        self._host_files = LayerFiles(directory, HOST_DATA)
        self._named_hosts: set[str] = set()
        self._named_groups = {"all"}
        self._has_gaps = False
        for group in self._group_files.by_owner:
            with self._collecting():
                self._groups[group] = self._layer(self._group_files.of(group), _GROUP_KEYS)
        # Without one of its layers, a host would show mistakes that are not there.
        self._has_all_groups = len(self._groups) == len(self._group_files.by_owner)

    def check_file_names(self) -> list[str]:
        """Returns the notices on what may be meant as it is."""
        # Where a host could not be read, any file may seem unused.
        if self._has_gaps:
            return []
        groups = sorted(self._named_groups)
        self.problems += layer_files.host_mistakes(self._host_files, self._named_hosts)
        self.problems += layer_files.group_mistakes(self._group_files, groups)
        return list(layer_files.group_notices(self._group_files, groups))

    @contextmanager
    def _collecting(self) -> Iterator[None]:
        try:
            yield
        except DeclarationError as error:
            self.problems += error.problems
            self._has_gaps = True

    def _checked(self, layer: Document, known: set[str]) -> Document:
        for key, value in layer.value.items():
            mistake = None
            if key not in known:
                mistake = connection.REMOVED_KEYS.get(key) or validation.unknown_key(key, known)
            elif key in connection.KEYS:
                mistake = connection.mistake(key, value)
            elif key in ("data", "hosts") and not isinstance(value, dict | None):
                mistake = "must be a map of keys"
            if mistake:
                self.problems.append(layer.problem((key,), mistake))
        return layer

    def hosts(self, file: str, secrets: Secrets) -> dict[str, FleetHost]:
        hosts = {}
        with self._collecting():
            entries = _entries(self._layer(file, {"hosts"}))
            self._named_hosts.update(entries)
            for name, entry in entries.items() if self._has_all_groups else ():
                with self._collecting():
                    is_lab = file == LAB_INVENTORY
                    hosts[name] = self._host(name, entry, secrets, is_lab, self._may_be_empty)
            if not entries and self._has_all_groups:
                self._host("host", Document({}), "ignore", is_lab=False, may_be_empty=True)
        places = {
            name: {
                bot: host.source.problem(("hermes", *at), "")
                for bot, at in host.desired.bots.items()
            }
            for name, host in hosts.items()
        }
        # A duplicate is no reason to keep a rollback or a backup from running.
        self.problems += bots.duplicates(places) if secrets != "ignore" else []
        return hosts

    def _layer(self, file: str | None, known: set[str]) -> Document:
        return self._checked(document.read(self._directory, file), known) if file else Document()

    def _host(
        self,
        name: str,
        entry: Document,
        secrets: Secrets,
        is_lab: bool,
        may_be_empty: bool,
    ) -> FleetHost:
        self._checked(entry, {"groups", *_GROUP_KEYS, *(["directory_host"] if is_lab else [])})
        own = self._layer(self._host_files.of(name), {"groups", *_GROUP_KEYS})
        groups = [*dict.fromkeys([*_groups(entry), *_groups(own)])]
        self._named_groups.update(groups)
        shared = [self._groups[group] for group in groups if group in self._groups]
        for first, second in itertools.combinations(shared, 2):
            self.problems += layers.disagreements(name, first, second)
        merged = layers.merge(self._groups.get("all", Document()), *shared, own, entry)
        if "hermes" not in merged.value and not may_be_empty:
            advice = f"{name} has no `hermes` declaration; add one to group_data/all.yaml"
            raise DeclarationError([entry.problem((), advice)])
        declaration = validation.validate(merged)
        has_defaults = declaration.profile_defaults.model_fields_set
        if has_defaults and not (declaration.profiles or may_be_empty):
            advice = "applies to no profile; name one under `profiles`, such as default"
            self.problems.append(merged.problem(("hermes", "profile_defaults"), advice))
        # A lab host is reached only as the lab says: a group's jump host or address must not apply.
        settings = (entry if is_lab else merged).value
        data = merged.value.get("data")
        data = {
            **(data if isinstance(data, dict) else {}),
            **{k: settings[k] for k in connection.KEYS if k in settings},
        }
        resolved = resolving.resolve(
            declaration, merged, self._directory, name, secrets, self._files
        )
        directory = self._directory / LAB / name if entry.value.get("directory_host") else None
        return FleetHost(name, groups, data, resolved, directory, merged)


def _groups(layer: Document) -> list[str]:
    groups = layer.value.get("groups") or []
    if not isinstance(groups, list) or not all(
        isinstance(group, str) and _GROUP_NAME.fullmatch(group) for group in groups
    ):
        raise DeclarationError(
            [layer.problem(("groups",), "must be a list of names, such as [web]")]
        )
    return [group for group in groups if group != "all"]


def _entries(inventory: Document) -> dict[str, Document]:
    """Each host's own layer."""
    hosts = inventory.value.get("hosts")
    entries = {}
    for name, value in hosts.items() if isinstance(hosts, dict) else ():
        if not isinstance(value, dict | None) or not re.fullmatch(r"[^\s,]+", name):
            advice = "must be a host name without spaces or commas, with a map of keys under it"
            raise DeclarationError([inventory.problem(("hosts", name), advice)])
        entries[name] = Document(value or {})
    for location, position in inventory.positions.items():
        if len(location) > 1 and location[0] == "hosts" and location[1] in entries:
            entries[str(location[1])].positions[location[2:]] = position
    return entries
