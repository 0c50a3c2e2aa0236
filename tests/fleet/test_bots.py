import pytest
from support.fleets import TOKEN, write

OWNER = "profiles: {default: {env: {TELEGRAM_BOT_TOKEN: !secret %s}}}"
OTHER_TOKEN = "700000002:another-token"


@pytest.fixture
def fleet(four):
    four[0].fleet.declare("profiles: {default: {}}")
    four[0].fleet.store(bot=TOKEN, same_bot=TOKEN, other_bot=OTHER_TOKEN)
    return four[0].fleet


def tokens(hosts):
    return [host.env(host.root).get("TELEGRAM_BOT_TOKEN") for host in hosts]


def move_from_lab4_to_lab1(fleet):
    fleet.declare(OWNER % "bot", "lab4")
    fleet.run("apply", "--yes")
    (fleet.directory / "host_data/lab4.yaml").rename(fleet.directory / "host_data/lab1.yaml")


def test_one_bot_declared_for_two_hosts_is_an_error_whatever_the_limit(fleet):
    fleet.declare(OWNER % "bot", "lab1")
    fleet.declare(OWNER % "bot", "lab2")
    message = "host_data/lab2.yaml:2: hermes.profiles.default.env.TELEGRAM_BOT_TOKEN: gives the same telegram bot to lab1 and lab2"
    assert message in fleet.run("check", status=2).stderr
    fleet.declare(OWNER % "same_bot", "lab2")
    assert message in fleet.run("apply", "--yes", "--limit", "lab3", status=2).stderr
    assert message in fleet.pyinfra("deploy.py", "-y", "--limit", "lab3", status=1).stderr


def test_model_keys_and_local_listeners_may_repeat(fleet):
    fleet.declare(
        "profiles: {default: {env: {OPENAI_API_KEY: !secret bot, API_SERVER_KEY: !secret bot}}}"
    )
    assert fleet.statuses("apply", "--yes") == ["changed"] * 4


def test_a_bot_that_two_hosts_hold_is_refused_until_it_has_an_owner(four, fleet):
    for host in four[:2]:
        write(host.root / ".env", f"TELEGRAM_BOT_TOKEN={TOKEN}\n")
    reports = fleet.reports("plan", status=1)
    assert [found["status"] for found in reports.values()] == ["refused"] * 2 + ["drifted"] * 2
    assert "is also on lab2" in reports["lab1"]["errors"][0]
    fleet.declare(OWNER % "bot", "lab2")
    fleet.run("apply", "--yes")
    assert tokens(four) == [None, TOKEN, None, None]
    fleet.run("plan")


@pytest.mark.parametrize("interface", ["cli", "pyinfra"])
def test_the_old_host_lets_go_before_the_new_one_begins(four, fleet, interface):
    move_from_lab4_to_lab1(fleet)
    new, old = four[0], four[3]
    old.before_each_call("[ $task = plan ] || sleep 1")
    new.before_each_call(f"[ $task = plan ] || cp {old.root}/.env {new.directory}/seen")
    fleet.run("apply", "--yes") if interface == "cli" else fleet.pyinfra("deploy.py", "-y")
    assert TOKEN not in (new.directory / "seen").read_text()
    assert tokens(four) == [TOKEN, None, None, None]


@pytest.mark.parametrize("interface", ["cli", "pyinfra"])
def test_the_new_host_gets_nothing_while_the_old_one_holds_on(four, fleet, interface):
    move_from_lab4_to_lab1(fleet)

    def apply(*options):
        if interface == "cli":
            return fleet.run("apply", "--yes", "--max-failures", 9, *options, status=1).output
        return fleet.pyinfra("deploy.py", "-y", *options, status=1).output

    assert "lab4 too" in apply("--limit", "lab1")
    four[3].before_each_call("[ $task = plan ] || exit 1")
    apply()
    assert tokens(four) == [None, None, None, TOKEN]


def test_a_host_that_cannot_be_asked_is_named(four, fleet):
    four[3].before_each_call("exit 1")
    fleet.declare(OWNER % "bot", "lab1")
    notes = fleet.report("apply", "--yes", "--limit", "lab1")["notes"]
    assert "Not checked: whether its new bot still runs on lab4." in notes


def test_two_hosts_cannot_swap_their_bots_in_one_run(four, fleet):
    for names in (["bot", "other_bot"], ["other_bot", "bot"]):
        for host, name in zip(("lab1", "lab2"), names, strict=True):
            fleet.declare(OWNER % name, host)
        done = fleet.run("apply", "--yes", status=int(names[0] != "bot"))
    assert "it swaps bots with lab2" in done.stdout
    assert tokens(four)[:2] == [TOKEN, OTHER_TOKEN]


@pytest.mark.parametrize("interface", ["cli", "pyinfra"])
def test_the_old_host_holds_on_while_the_new_one_cannot_take_it(four, fleet, interface):
    move_from_lab4_to_lab1(fleet)

    def apply(*options):
        if interface == "cli":
            return fleet.run("apply", "--yes", *options, status=1).output
        return fleet.pyinfra("deploy.py", "-y", *options, status=1).output

    assert "declared for lab1, which would not run it" in apply("--limit", "lab4")
    for config in ("a: [", "platforms: {telegram: {enabled: false}}"):
        write(four[0].root / "config.yaml", config)
        write(four[0].root / ".env", f"TELEGRAM_BOT_TOKEN={TOKEN}\n")
        assert "declared for lab1, which would not run it" in apply()
        assert tokens(four)[3] == TOKEN


def test_a_bot_that_is_left_with_no_host_is_reported(four, fleet):
    move_from_lab4_to_lab1(fleet)
    four[0].before_each_call("[ $task = plan ] || exit 1")
    assert "now runs nowhere, as lab4 has given it up" in fleet.run("apply", "-y", status=1).stdout


def test_a_rollback_moves_the_bot_back_or_not_at_all(four, fleet):
    move_from_lab4_to_lab1(fleet)
    assert {step["cause"] for step in fleet.reports("apply", "-y")["lab4"]["steps"]} == {
        "declaration"
    }
    assert "roll lab1 back too" in fleet.run("rollback", "-y", "--limit", "lab4", status=1).stdout
    four[0].before_each_call("[ $task = plan ] || sleep 1")
    four[3].before_each_call(f"[ $task = plan ] || cp {four[0].root}/.env {four[3].directory}/seen")
    fleet.run("rollback", "--yes")
    assert TOKEN not in (four[3].directory / "seen").read_text()
    assert tokens(four) == [None, None, None, TOKEN]


def test_several_operations_cannot_give_one_bot_to_two_hosts(four, fleet):
    fleet.deploy("""
        hermes.profiles({"default": {"env": {"TELEGRAM_BOT_TOKEN": hermes.Secret("bot")}}})
        hermes.aliases({"default": ["juniper"]})
    """)
    assert fleet.statuses("apply", "--yes", status=1) == ["refused"] * 4
    fleet.pyinfra("deploy.py", "-y", status=1)
    assert tokens(four).count(TOKEN) <= 1
