"""The commands, their options and their exit statuses."""

from __future__ import annotations

import io
import sys
from pathlib import Path

import click

from ..declaration.problems import DeclarationError
from ..declaration.secrets.errors import SecretError
from . import session
from .lab import lab
from .options import DIRECTORY, Hosts, file_options, fleet_option, host_options, yes_option
from .secrets import secrets
from .session import BAD_USAGE, HOST_FAILED, INTERRUPTED
from .waves import Rollout


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--fleet", type=DIRECTORY, help="The fleet directory.  [default: .]")
@click.version_option(package_name="hermes-fleet")
def cli(fleet: Path | None) -> None:
    """Converge hosts that run Hermes Agent to a declaration.

    Exit status: 0 converged or done; 1 a host failed, was refused or was unreachable;
    2 bad usage or declaration; 3 drift remains.
    """


cli.add_command(lab)
cli.add_command(secrets)


@cli.command()
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--empty", is_flag=True, help="Declare nothing, for `adopt` to fill it in.")
def init(directory: Path, empty: bool) -> None:
    """Write a starter fleet. Overwrites nothing."""
    from . import starter

    starter.write(directory, empty)
    advice = "try `hermes-fleet lab up --hand-built`, then `hermes-fleet plan`"
    if empty:
        advice = "list your hosts in inventory/hosts.yaml, then run `hermes-fleet adopt`"
    click.echo(f"Wrote a fleet to {directory.absolute()}. In it, {advice}.")


@cli.command()
def schema() -> None:
    """Print this version's JSON Schema, for editors."""
    from . import starter

    click.echo(starter.editor_schema(), nl=False)


@cli.command()
@fleet_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def check(fleet: Path, as_json: bool) -> None:
    """Validate the declaration and its templates. Needs no host and no key."""
    from ..declaration.fleet import load

    count = len(load(fleet, "names of secrets").hosts)
    if as_json:
        session.print_json({})
    else:
        click.echo(f"The declaration is valid for {count} host{'' if count == 1 else 's'}.")


@cli.command()
@host_options
@file_options
@click.option(
    "--show-host-text", is_flag=True, help="Also show the text to be replaced. Needs a terminal."
)
def plan(hosts: Hosts, show_host_text: bool) -> None:
    """Show what would change, and whether a gateway would restart. Changes nothing."""
    if show_host_text and (
        hosts.as_json or hosts.report or hosts.verbose or not sys.stdout.isatty()
    ):
        raise click.UsageError(
            "--show-host-text may print secrets, so it needs a terminal as standard output, "
            "and cannot be combined with --json, --report or --verbose"
        )
    with session.engine_for(hosts) as engine:
        from ..operations.asking import SHOW_HOST_TEXT_KEY

        engine.set_data(SHOW_HOST_TEXT_KEY, show_host_text)
        reports = session.plan(engine, hosts)
    if not hosts.as_json:
        session.display().plans(reports, session.notes_on(reports))
    session.finish(reports, hosts)


@cli.command()
@host_options
@file_options
@yes_option
@click.option(
    "--canary",
    type=click.IntRange(0),
    metavar="N",
    help="Hosts that go first.  [default: 1 if several gateways restart]",
)
@click.option(
    "--batch",
    type=click.IntRange(1),
    metavar="N",
    help="Hosts in each further wave.  [default: all]",
)
@click.option(
    "--max-failures",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    metavar="N",
    help="Hosts that may fail without stopping the rollout.",
)
@click.option("--no-restart", is_flag=True, help="Leave out what would stop a gateway.")
@click.option("--rehearse", is_flag=True, help="Change a host only if that works on a copy.")
@click.option("--release", is_flag=True, help="Also change hosts that were rolled back.")
@click.option(
    "--start-empty",
    is_flag=True,
    help="Start a profile without the history that another host or a snapshot has.",
)
def apply(
    hosts: Hosts,
    yes: bool,
    canary: int | None,
    batch: int | None,
    max_failures: int,
    **switches: bool,
) -> None:
    """Show the plan, ask, and converge."""
    with session.engine_for(hosts) as engine:
        from ..operations.asking import APPLY_KEY

        for key in (APPLY_KEY, *(f"hermes_{name}" for name, is_on in switches.items() if is_on)):
            engine.set_data(key, True)
        rollout = Rollout(canary, batch, max_failures)
        reports = session.carry_out(
            engine, hosts, session.plan(engine, hosts), "Apply", yes, rollout
        )
    session.finish(reports, hosts)


@cli.command()
@host_options
def verify(hosts: Hosts) -> None:
    """Check the hosts against the declaration with testinfra. Sends no chat message."""
    with session.engine_for(hosts) as engine, session.looking(engine, hosts) as on_host:
        from ..verify import runner

        reports = engine.examine(runner.verify, on_host)
    if not hosts.as_json:
        session.display().verifications(reports, every_check=hosts.verbose > 0)
    session.finish(reports, hosts)


@cli.command()
@host_options
def adopt(hosts: Hosts) -> None:
    """Write a declaration for hosts that were built by hand. Changes no host."""
    with session.engine_for(hosts, "hosts") as engine:
        from ..operations import tasks
        from . import adopting

        reports = adopting.adopt(hosts.fleet, session.plan(engine, hosts, tasks.adoption))
    if not hosts.as_json:
        session.display().plans(reports, session.notes_on(reports), "Adopt")
    session.finish(reports, hosts)


def _label(context: click.Context, option: click.Parameter, label: str | None) -> str | None:
    from ..declaration.validation import label_mistake

    if label is not None and (mistake := label_mistake(label)):
        raise click.BadParameter(mistake)
    return label


@cli.command()
@host_options
@yes_option
@click.option(
    "--label", callback=_label, help="Its name. A host that has it already is left alone."
)
def backup(hosts: Hosts, yes: bool, label: str | None) -> None:
    """Save each host's profiles and entry points on that host. No gateway stops."""
    with session.engine_for(hosts, "hosts") as engine:
        from ..operations import tasks

        reports = session.plan(engine, hosts, lambda: tasks.backup(label))
        # Making a backup harms nothing, so there is only a question if older ones would go.
        prunes = any(step.action == "delete" for found in reports.values() for step in found.steps)
        reports = session.carry_out(engine, hosts, reports, "Backup", yes or not prunes)
    session.finish(reports, hosts)


@cli.command()
@host_options
def history(hosts: Hosts) -> None:
    """List each host's transactions and backups."""
    with session.engine_for(hosts, "hosts") as engine:
        from ..operations import tasks

        reports = session.plan(engine, hosts, tasks.history)
    if not hosts.as_json:
        session.display().histories(reports)
    session.finish(reports, hosts)


@cli.command()
@host_options
@yes_option
@click.option(
    "--to", metavar="ID", help="A run, to go to before it, or a backup.  [default: the latest run]"
)
@click.option(
    "--profile",
    metavar="NAME",
    help="Restore only this profile, by default from its latest backup.",
)
def rollback(hosts: Hosts, yes: bool, to: str | None, profile: str | None) -> None:
    """Undo runs, or restore a backup. Keeps the messages, memories and files that came since."""
    with session.engine_for(hosts, "hosts") as engine:
        from ..operations import tasks
        from . import targets

        later_runs = None
        if not profile:
            to, later_runs = targets.of_rollback(session.plan(engine, hosts, tasks.history), to)
        reports = session.plan(engine, hosts, lambda: tasks.queue_rollback(to, profile, later_runs))
        reports = session.carry_out(engine, hosts, reports, "Rollback", yes)
    session.finish(
        {host: found.model_copy(update={"entries": []}) for host, found in reports.items()}, hosts
    )


@cli.command()
@host_options
@yes_option
@click.option("--snapshot", metavar="ID", help="One of restic's.  [default: each host's latest]")
def restore(hosts: Hosts, yes: bool, snapshot: str | None) -> None:
    """Bring back an off-host backup, also onto an empty host."""
    from . import restoring

    session.finish(restoring.restore(hosts, yes, snapshot), hosts)


def main() -> None:
    # A plan may hold characters that the locale's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(cli(standalone_mode=False))
    except DeclarationError as error:
        messages, status = [str(problem) for problem in error.problems], BAD_USAGE
    except SecretError as error:
        messages, status = [str(error)], BAD_USAGE
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(BAD_USAGE)
    except click.ClickException as error:
        messages, status = [error.format_message()], error.exit_code
    except click.Abort:
        messages = ["interrupted. A transaction that has begun finishes or undoes itself alone"]
        status = INTERRUPTED
    except OSError as error:
        messages, status = [f"{error.filename}: {error.strerror}"], HOST_FAILED
    for message in messages:
        click.echo(f"Error: {message}", err=True)
    if "--json" in sys.argv:
        session.print_json({}, messages)
    sys.exit(status)
