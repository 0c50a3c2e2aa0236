"""The desktop app's directory, where only the user's own sessions have XDG_CONFIG_HOME."""

import pytest
from support.fleets import write


@pytest.mark.parametrize(
    ("script", "line"),
    [
        (".profile", 'export XDG_CONFIG_HOME="$HOME/my xdg" # tidy'),
        (".config/fish/config.fish", 'set -gx XDG_CONFIG_HOME "$HOME/my xdg"'),
        (".config/environment.d/xdg.conf", 'XDG_CONFIG_HOME="${HOME}/my xdg"'),
    ],
)
def test_a_selector_that_the_run_would_miss_stops_a_promotion(hand_built, script, line):
    usual, moved = hand_built.home / ".config/Hermes", hand_built.home / "my xdg/Hermes"
    moved.parent.mkdir()
    usual.rename(moved)
    write(hand_built.home / script, f"{line}\n")
    assert "the desktop app reads ~/my xdg/Hermes" in hand_built.refusal()

    usual.symlink_to(moved)
    hand_built.converge()
    assert "default" in (moved / "active-profile.json").read_text()
