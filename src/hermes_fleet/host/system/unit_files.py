"""Service units as their files define them, whether or not systemd has loaded them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .account import Account

ENV = "/usr/bin/env"
_UNIT_ENTRY = re.compile(r".+\.(service|timer|path|socket|target|mount)(\.d)?")


class Directive(NamedTuple):
    file: Path
    section: str
    key: str
    # As it is written, with its specifiers.
    value: str


class UnitFile(NamedTuple):
    name: str
    system: bool
    # None for a unit that only exists in systemd's memory.
    path: Path | None
    # The links that start it at boot.
    links: tuple[Path, ...] = ()
    user: str = ""
    command: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()
    environment_files: tuple[str, ...] = ()
    # Those of the file and its drop-ins, in the order in which they apply.
    directives: tuple[Directive, ...] = ()

    def runs_as(self, account: Account) -> bool:
        """For a system unit: whether its `User` is this account."""
        return (self.user or "root") in (account.name, str(account.uid))


def quote(word: str) -> str:
    """One word of a directive, free of escapes and specifiers."""
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return '"' + escaped.replace("\n", "\\n").replace("\r", "\\r") + '"'


def arguments(texts: Sequence[str]) -> str:
    """Words of a command line, in which systemd would also expand variables."""
    return " ".join(quote(text).replace("$", "$$") for text in texts)


def program(path: Path) -> str:
    """The start of a command line. systemd itself runs no program whose path has a quote."""
    is_plain = not re.search(r"""['"\\]""", str(path))
    return quote(str(path)) if is_plain else f"{ENV} {arguments([str(path)])}"


def parse_command(line: str) -> tuple[str, ...]:
    found = words(line.lstrip("-+!:").replace("$$", "$"))
    is_wrapped = found[:1] == [ENV] and "".join(found[1:2]).startswith("/")
    return tuple(found[1:] if is_wrapped else found)


def words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def unquote(text: str) -> list[str]:
    """The words of a line that `quote` wrote."""
    escapes = {"n": "\n", "r": "\r"}
    return [
        re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), quoted).replace("%%", "%")
        or plain
        for quoted, plain in re.findall(r'"((?:[^"\\]|\\.)*)"|([^ ]+)', text)
    ]


def _get_directories(account: Account, system: bool) -> list[Path]:
    if system:
        return [] if account.confined else [Path("/etc/systemd/system")]
    directories = [account.units, account.home / ".local/share/systemd/user"]
    return directories if account.confined else [*directories, Path("/etc/systemd/user")]


def installed(account: Account) -> Iterator[UnitFile]:
    """The account's own units, and those that the administrator added to the machine."""
    for system in (True, False):
        yield from _scan(_get_directories(account, system), account, system)


def _scan(directories: Sequence[Path], account: Account, system: bool) -> Iterator[UnitFile]:
    entries: dict[str, list[Path]] = {}
    links: dict[str, list[Path]] = {}
    for directory in directories:
        for name in _names(directory):
            entries.setdefault(name, []).append(directory / name)
            if name.endswith((".wants", ".requires")):
                for linked in _names(directory / name):
                    links.setdefault(linked, []).append(directory / name / linked)
    for name in sorted({*entries, *links}):
        template = re.sub(r"@.*\.", "@.", name)
        # The file of a packaged unit lies elsewhere, and is reached through its link.
        paths = entries.get(name) or entries.get(template) or links.get(name)
        if not name.endswith(".service") or name.endswith("@.service") or not paths:
            continue
        drop_ins = {
            file: directory / file
            for directory in reversed(
                entries.get(f"{name}.d", []) + entries.get(f"{template}.d", [])
            )
            for file in _names(directory)
            if file.endswith(".conf")
        }
        files = [paths[0], *(drop_ins[file] for file in sorted(drop_ins))]
        directives = tuple(entry for file in files for entry in read_directives(file, system))
        settings = _settings(directives, name, account)
        assignments = [word for line in settings["Environment"] for word in words(line)]
        yield UnitFile(
            name,
            system,
            paths[0],
            links=tuple(links.get(name, ())),
            user="".join(settings["User"][-1:]),
            command=parse_command("".join(settings["ExecStart"][-1:])),
            environment=tuple(word.partition("=")[::2] for word in assignments),
            environment_files=tuple(file.lstrip("-") for file in settings["EnvironmentFile"]),
            directives=directives,
        )


def _names(directory: Path) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.listdir(directory)
    return []


def read_directives(file: Path, system: bool = False) -> Iterator[Directive]:
    # A system unit that we may not read is still found by its process.
    with suppress(FileNotFoundError, IsADirectoryError, *([PermissionError] if system else [])):
        text = re.sub(r"(?m)^[ \t]*[#;].*\n?", "", file.read_text("utf-8-sig", "replace"))
        section = ""
        for line in text.replace("\\\n", " ").split("\n"):
            key, separator, value = (part.strip(" \t") for part in line.partition("="))
            if separator:
                yield Directive(file, section, key, value)
            elif key.startswith("["):
                section = key.strip("[]")


def expand_specifiers(value: str, unit_name: str, account: Account) -> str:
    instance = unit_name.partition("@")[2].removesuffix(".service")
    specifiers = {"h": str(account.home), "u": account.name, "i": instance, "I": instance, "%": "%"}
    return re.sub(r"%(.)", lambda match: specifiers.get(match[1], match[0]), value)


def _settings(directives: Sequence[Directive], name: str, account: Account) -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {
        key: [] for key in ("User", "ExecStart", "Environment", "EnvironmentFile")
    }
    for _, _, key, value in directives:
        if key in settings:
            expanded = expand_specifiers(value, name, account)
            settings[key] = [*settings[key], expanded] if value else []
    return settings


def find_references(account: Account, name: str, system: bool) -> Iterator[tuple[str, Path]]:
    """The other units that name this service, each with the file or link that does."""
    stem = name.removesuffix(".service")
    mention = re.compile(rf"(?<![\w@.-]){re.escape(stem)}(\.service)?(?![\w@.-])")

    def is_reference(directive: Directive) -> bool:
        if directive.key.startswith("Exec"):
            return "systemctl" in directive.value and bool(mention.search(directive.value))
        return directive.key != "Description" and name in directive.value.split()

    for directory in _get_directories(account, system):
        for entry in sorted(_names(directory)):
            path = directory / entry
            if entry in (f"{name}.wants", f"{name}.requires", f"{name}.upholds"):
                yield from ((linked, path / linked) for linked in sorted(_names(path)))
            elif entry in (f"{stem}.timer", f"{stem}.path", f"{stem}.socket"):
                yield entry, path
            elif _UNIT_ENTRY.fullmatch(entry) and entry not in (name, f"{name}.d"):
                drop_ins = sorted(path.glob("*.conf")) if entry.endswith(".d") else [path]
                for file in drop_ins:
                    if any(map(is_reference, read_directives(file, system))):
                        yield entry.removesuffix(".d"), file
