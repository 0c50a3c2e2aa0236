"""`hermes-fleet adopt`, once the hosts have answered."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from ..adoption import declaring, screening, writing
from ..adoption.declaring import Found, Value
from ..declaration import fleet as fleets
from ..declaration.document import Secret
from ..declaration.problems import DeclarationError
from ..declaration.secrets import sources, store
from ..host.formats.trees import section
from ..host.hermes import platforms
from ..operations.asking import fingerprint_key
from ..operations.report import Report, Step, printable, some
from .secrets import create_store


def adopt(fleet: Path, surveyed: Mapping[str, Report]) -> dict[str, Report]:
    reports = {host: report.model_copy(update={"found": None}) for host, report in surveyed.items()}
    found: dict[str, Found] = {}
    for host, report in surveyed.items():
        try:
            found |= {host: Found.model_validate(report.found)} if not report.is_error else {}
        except ValidationError:
            reports[host] = Report(status="failed", errors=["the host's answer makes no sense"])
    loaded, by_host = fleets.load(fleet, "hosts").hosts, {}
    others = [host for name, host in loaded.items() if name not in found]
    shared_bots = _point_out_duplicates(found, reports, _declared_bots(fleet, others))
    # One host's secret may be repeated on another.
    secrets = {secret for its in found.values() for secret in its.secrets}
    for host, its in found.items():
        if "/" in host:
            reports[host] = Report(status="refused", errors=["its name cannot be that of a file"])
        elif fleets.host_files(fleet, host):
            reports[host].notes.append(
                f"It has a file in {fleets.HOST_DATA} already, which stays as it is."
            )
        else:
            declaration = declaring.declaration(host, its, shared_bots)
            reports[host].notes += screening.remove_secrets(declaration, secrets)
            reports[host].notes += screening.list_omissions(its, declaration)
            by_host[host] = writing.undeclared(
                declaration, section(loaded[host].source.value, "hermes")
            )
    if by_host:
        paths = [str(path.relative_to(fleet)) for path in _write(fleet, by_host)]
        shared = [path for path in paths if not path.startswith(fleets.HOST_DATA)]
        for host in by_host:
            own = [*shared, f"{fleets.HOST_DATA}/{host}.yaml"]
            reports[host].status = "changed"
            reports[host].steps = [
                Step(concern="adopt", action="create", subject=path) for path in own
            ]
    return reports


def _declared_bots(fleet: Path, hosts: list[fleets.FleetHost]) -> dict[str, str]:
    """By fingerprint, the host of each bot that is written out or in the store."""
    found = {}
    for host in hosts:
        for platform, identity in host.desired.bots:
            if all(isinstance(part, str | Secret) for part in identity):
                read = [p if isinstance(p, str) else sources.read(fleet, p) for p in identity]
                found[platforms.fingerprint(fingerprint_key(), platform, tuple(read))] = host.name
    return found


def _point_out_duplicates(
    found: Mapping[str, Found], reports: Mapping[str, Report], declared: Mapping[str, str]
) -> set[str]:
    """Returns the fingerprints of the bots that several hosts have."""
    hosts: dict[str, dict[str, None]] = defaultdict(dict)
    hosts.update({fingerprint: {host: None} for fingerprint, host in declared.items()})
    bots = [
        (host, name, bot)
        for host, its in found.items()
        for name, p in its.profiles.items()
        for bot in p.bots
    ]
    for host, _, bot in bots:
        for fingerprint in bot.fingerprints:
            hosts[fingerprint][host] = None
    for host, name, bot in bots:
        others = [
            other
            for fingerprint in bot.fingerprints
            for other in hosts[fingerprint]
            if other != host
        ]
        advice = f"for its owner, declare `bots: [{bot.platform}]`"
        where = "another profile has it too"
        if others:
            where, advice = f"it is also on {some(others)}", "declare its credential on one host"
        if others or bot.is_copied:
            note = f"The {bot.platform} bot of {name} is not declared, as {where}; {advice}."
            reports[host].notes.append(printable(note))
    return {fingerprint for fingerprint, having in hosts.items() if len(having) > 1}


def _write(fleet: Path, by_host: dict[str, writing.Leaves]) -> list[Path]:
    with store.locked(fleet):
        if any(
            isinstance(value, Value) for leaves in by_host.values() for value in leaves.values()
        ):
            secrets = store.read(fleet) or create_store(fleet)
            writing.put_secrets_away(by_host, secrets)
            store.write(fleet, secrets)
            sources.forget()
        written = []
        try:
            for path, text in writing.files(fleet, by_host).items():
                path.parent.mkdir(exist_ok=True)
                with path.open("x", encoding="utf-8") as file:
                    written.append(path)
                    file.write(text)
            fleets.load.__wrapped__(fleet, "hosts")
        except (DeclarationError, OSError) as error:
            for path in written:
                path.unlink()
            if isinstance(error, OSError):
                raise
            advice = "what the hosts have does not fit what the fleet declares, so no file was kept"
            raise DeclarationError(
                [*DeclarationError.at(None, advice).problems, *error.problems]
            ) from None
    return written
