"""Writing adopted declarations into a fleet. Only new files are made."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from ..declaration import defaults, typing_slips
from ..declaration.document import Secret
from ..declaration.fleet import HOST_DATA
from ..declaration.secrets.store import Store
from ..host.formats import trees
from ..host.formats.trees import KeyPath
from .declaring import Value

Leaves = dict[KeyPath, Any]

_HEADER = "# Written by `hermes-fleet adopt`, and yours to edit.\n"
# Half of the fleet's entry and half of the host's would make no sense.
_WHOLE_ENTRIES = [("mcp_servers",), ("jobs",)]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        # PyYAML writes `!!str` before a string that it would otherwise read as another type.
        if kind is yaml.ScalarNode and typing_slips.is_quoted_tag(value):
            return None
        return super().resolve(kind, value, implicit)


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    needs_quotes = typing_slips.in_text(text) or typing_slips.is_dotted_path(["model"], text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, '"' if needs_quotes else None)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(
    Secret, lambda dumper, found: dumper.represent_scalar("!secret", found.name)
)
_Dumper.add_representer(
    list,
    lambda dumper, items: dumper.represent_sequence(
        "tag:yaml.org,2002:seq", items, flow_style=not any(isinstance(i, dict) for i in items)
    ),
)


def _leaves(tree: Mapping[str, Any], above: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """A profile with nothing to declare is a leaf too."""
    for key, value in tree.items():
        if isinstance(value, dict) and (value or len(above) == 1):
            if above == ("profiles",):
                yield (*above, key), {}
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value


def undeclared(adopted: Mapping[str, Any], declared: Mapping[str, Any]) -> Leaves:
    """What the fleet does not say about the host already."""
    # The defaults will apply to the adopted profiles too.
    named = {**dict.fromkeys(adopted["profiles"]), **trees.section(declared, "profiles")}
    said = defaults.applied({**declared, "profiles": named})

    def is_free(keys: KeyPath) -> bool:
        above = (trees.lookup(said, keys[:length]) for length in range(1, len(keys)))
        is_under_a_value = any(
            not isinstance(found, dict | None | trees.Absence) for found in above
        )
        # A profile is declared by its name, whatever the defaults give it.
        is_set = _is_set(declared if len(keys) == 2 else said, _entry_of(keys))
        return not (is_under_a_value or is_set)

    return {keys: value for keys, value in _leaves(adopted) if is_free(keys)}


def _entry_of(keys: KeyPath) -> KeyPath:
    """What is adopted whole or not at all."""
    if keys[0] == "install":
        return keys[:1]
    return keys[:4] if keys[2:3] in _WHOLE_ENTRIES else keys


def _is_set(declared: Mapping[str, Any], keys: KeyPath) -> bool:
    """`!absent` is a value that the fleet has given, too."""
    return trees.section(declared, *keys[:-1]).get(keys[-1]) is not None


def put_secrets_away(by_host: Mapping[str, Leaves], store: Store) -> None:
    """Each value is stored once, under a name that no other value has."""
    places: dict[Value, list[tuple[str, KeyPath]]] = defaultdict(list)
    for host, leaves in by_host.items():
        for keys, value in leaves.items():
            if isinstance(value, Value):
                places[value].append((host, keys))
    for value, found in places.items():
        # Two variables that happen to be equal must stay free to differ.
        for what, uses in itertools.groupby(sorted(found, key=_what), _what):
            (host, keys), *others = used = list(uses)
            hosts = {name for name, _ in used}
            owner = [host] if len(hosts) == 1 else []
            owner += [keys[1]] if not others and keys[0] == "profiles" else []
            name = _free_name(store, ".".join([*owner, what]), value.text)
            store.set(name, value.text)
            for name_of_host, its_keys in used:
                by_host[name_of_host][its_keys] = Secret(name)


def _what(place: tuple[str, KeyPath]) -> str:
    keys = place[1]
    return "_".join(keys[3:] if keys[0] == "profiles" else keys[1:]).lower()


def _free_name(store: Store, wanted: str, value: str) -> str:
    base = re.sub(r"[^\w.@-]+", "_", wanted, flags=re.ASCII).lstrip(".@-")[:190] or "secret"
    names = (f"{base}.{number}" if number > 1 else base for number in itertools.count(1))
    return next(name for name in names if name not in store.tokens or store.get(name) == value)


def files(fleet: Path, by_host: Mapping[str, Leaves]) -> dict[Path, str]:
    """What all the hosts share goes to a new group, and the rest to each host's own file."""
    counts = Counter(
        (keys, repr(value)) for leaves in by_host.values() for keys, value in leaves.items()
    )
    first = next(iter(by_host.values()))
    shared = {
        keys: value
        for keys, value in first.items()
        if 1 < counts[keys, repr(value)] == len(by_host)
    }
    names = (f"adopted{f'-{number}' if number > 1 else ''}" for number in itertools.count(1))
    group = next(name for name in names if not list(fleet.glob(f"group_data/{name}.y*ml")))
    found = {fleet / f"group_data/{group}.yaml": _text({}, shared)} if shared else {}
    for host, leaves in by_host.items():
        own = {keys: value for keys, value in leaves.items() if keys not in shared}
        found[fleet / HOST_DATA / f"{host}.yaml"] = _text(
            {"groups": [group]} if shared else {}, own
        )
    return found


def _text(top: dict[str, Any], leaves: Leaves) -> str:
    content = {**top, "hermes": trees.changed({}, leaves)}
    text = yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    # A name of ours never needs the quotes that PyYAML gives every tagged value.
    return _HEADER + re.sub(r"(?m)(?<=: !secret )'([\w.@-]+)'$", r"\1", text)
