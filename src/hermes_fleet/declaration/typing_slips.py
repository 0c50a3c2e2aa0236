"""Text that is valid YAML, but does not mean what it seems to."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

# YAML takes none of these for a space.
_ODD_SPACE = "[\xa0\u2000-\u200b\u202f\u205f\u3000\ufeff]"
# Between words, one is just text.
_IN_PLACE_OF_A_SPACE = re.compile(rf"(?:^|^-|:)({_ODD_SPACE})|({_ODD_SPACE})(?:#|$)")
_ORDINARY_NUMBER = re.compile(r"-?(?:0|[1-9][\d_]*)?(?:\.\w*(?:[-+]\d+)?)?")
_QUOTED_TAG = re.compile(r"\s*!(?:(?:secret|env|command)\s+\S.*|absent\s*)", re.DOTALL)
_SETTING_PATH = re.compile(r"[a-z][a-z0-9_]*(?:\.[a-z][a-z0-9_]*)+")
# Sections of config.yaml whose keys are Hermes' own, so never a model's or a host's name.
_FIXED_SECTIONS = frozenset(
    """agent approvals auxiliary browser checkpoints compression cron dashboard delegation discord
    display gateway logging memory model platforms plugins security sessions skills slack stt
    telegram terminal tools tts voice web""".split()
)

QUOTED_TAG = (
    "has a tag inside quotes, so the tag itself would be the value; remove the quotes, or put "
    "`!!str` before them if it is meant as text"
)


def is_quoted_tag(text: str) -> bool:
    return bool(_QUOTED_TAG.fullmatch(text))


def is_dotted_path(parent: Sequence[str | int], key: str) -> bool:
    """Whether `key`, under the config keys `parent`, is a path as `hermes config set` takes one."""
    is_in_fixed_section = len(parent) == 1 and parent[0] in _FIXED_SECTIONS
    is_setting = is_in_fixed_section or "_" in key or key.startswith("extra.")
    return is_setting and bool(_SETTING_PATH.fullmatch(key))


def describe_dotted_key(key: str) -> str:
    *parents, last = key.split(".")
    nested = "".join(f"{parent}: {{" for parent in parents) + f"{last}: ..." + "}" * len(parents)
    return f"would be one key with a dot, which Hermes ignores; write it as `{nested}`"


def in_text(written: str) -> str | None:
    if found := _IN_PLACE_OF_A_SPACE.search(written):
        name = unicodedata.name(found[1] or found[2]).lower()
        return (
            f"has an invisible character ({name}), which YAML does not take for a space; "
            "type a plain space, or quote the text"
        )
    if re.fullmatch("[\u201c\u201e][^\u201c\u201d]*[\u201c\u201d]|\u2018[^\u2018]*\u2019", written):
        return 'is in typographic quotes, which would be part of the text; use plain ones (")'
    return None


def in_number(written: str) -> str | None:
    """YAML 1.1 reads an id, a time of day or a phone number as some other number."""
    if _ORDINARY_NUMBER.fullmatch(written):
        return None
    if ":" in written:
        reading = "a number in base 60"
    elif written.startswith("+"):
        reading = "a number, without its +"
    else:
        reading = "another number, as it starts with 0"
    return f"would be read as {reading}; quote it if it is text, or write it as a plain number"
