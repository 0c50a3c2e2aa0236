testinfra_hosts = ["ansible://lab1"]


def test_the_chat_carries_on_with_what_was_said_meanwhile(host):
    assert host.check_output("lab-chat back").endswith(
        "said before the migration / said after the migration / back"
    )


def test_the_old_directory_unit_alias_and_selector_are_back(host):
    assert host.file("/home/agent/.hermes/profiles/assistant/state.db").is_file
    assert host.run("systemctl --user is-active hermes-gateway-assistant").succeeded
    assert host.file("/home/agent/.local/bin/june").contains(" -p assistant ")
    assert host.file("/home/agent/.hermes/active_profile").content_string == "assistant\n"
