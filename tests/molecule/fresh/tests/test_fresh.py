testinfra_hosts = ["ansible://lab1"]


def test_an_alias_opens_the_new_profile(host):
    assert (
        host.check_output(".local/bin/coder config path")
        == "/home/agent/.hermes/profiles/coder/config.yaml"
    )


def test_the_default_profile_has_its_soul(host):
    assert host.file("/home/agent/.hermes/SOUL.md").contains("You are Juniper")
