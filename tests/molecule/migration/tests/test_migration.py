testinfra_hosts = ["ansible://lab1"]


def test_the_chat_carries_on(host):
    assert host.check_output("lab-chat 'said after'").endswith(
        "said before the migration / said after"
    )


def test_the_clone_has_lost_the_token(host):
    assert not host.file("/home/agent/.hermes/profiles/coder/.env").contains("TELEGRAM_BOT_TOKEN")
