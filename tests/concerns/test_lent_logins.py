from support.fleets import write
from support.hosts import providers

PROFILES = "profiles: {assistant: {bots: [telegram]}, coder: {}, nova: {}}\n"
ANTHROPIC = ".anthropic_oauth.json"


def log_in(home, **tokens):
    write(home / "auth.json", {"version": 1, "providers": {k: {"t": v} for k, v in tokens.items()}})


def read_tokens(home):
    stored = providers(home) if (home / "auth.json").exists() else {}
    return {provider: login["t"] for provider, login in stored.items()}


def test_a_login_returns_to_its_owner_and_a_rollback_lends_it_again(hand_built):
    root, assistant, coder = hand_built.root, hand_built.assistant, hand_built.coder
    nova = root / "profiles/nova"
    write(nova / "config.yaml", (coder / "config.yaml").read_bytes())
    log_in(assistant, nous="assistant's", xai="only assistant has one")
    log_in(nova, nous="nova's")
    write(assistant / ANTHROPIC, "assistant's")
    write(nova / ANTHROPIC, "nova's")
    hand_built.converge(f"default_profile: assistant\n{PROFILES}")
    hand_built.converge(f"default_profile: coder\n{PROFILES}")
    assert read_tokens(root)["nous"] == (root / ANTHROPIC).read_text() == "assistant's"

    hand_built.converge(f"default_profile: nova\n{PROFILES}")

    assert read_tokens(root) == {"nous": "nova's", "xai": "only assistant has one"}
    assert (read_tokens(assistant), read_tokens(coder)) == ({"nous": "assistant's"}, {})
    assert (assistant / ANTHROPIC).read_text() == "assistant's"
    assert not (coder / ANTHROPIC).exists()

    log_in(assistant, nous="refreshed")
    hand_built.roll_back(hand_built.latest_run)

    assert read_tokens(root) == {"nous": "refreshed", "xai": "only assistant has one"}
    assert (read_tokens(assistant), read_tokens(nova)) == ({}, {"nous": "nova's"})
    assert (root / ANTHROPIC).read_text() == "assistant's"
