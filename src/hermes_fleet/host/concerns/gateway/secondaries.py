"""What the named profiles need, and must not have, once one gateway serves them all."""

from __future__ import annotations

from ...hermes.layout import Profile
from ...hermes.platforms import Platform
from ...planning import settings
from ...planning.answering import Answering
from ...planning.bots import Bots
from ...planning.draft import Draft
from . import isolation, mcp_sharing, pairing, shielding, terminals

# On 0.19 these listen on a port, which gets the whole profile skipped, or read their credential
# from the environment of the process, which is the default profile's.
_ONLY_FOR_THE_DEFAULT = frozenset(
    """api_server webhook msgraph_webhook wecom_callback bluebubbles sms whatsapp_cloud line teams
    dingtalk email google_chat irc matrix ntfy photon raft relay simplex whatsapp""".split()
)


def plan(draft: Draft) -> None:
    secondaries, answering = settings.secondaries(draft), Answering(draft)
    # After a refusal, copies that have no owner yet would pass for bots of their own.
    if not draft.plan.refusals:
        for profile in secondaries:
            _refuse_unserved_bots(draft, profile, answering)
    if not draft.hermes.isolates_profiles:
        shielding.plan(draft, secondaries)
        for profile in secondaries:
            pairing.plan(draft, profile)
        pairing.note_routed(draft, answering)
        # The comparison needs Hermes' source, and is made once that is built.
        if not draft.plan.unbuilt:
            isolation.refuse_differences(draft, answering)
    terminals.refuse_ignored_settings(draft, answering)
    mcp_sharing.refuse_unconnected(draft, answering)
    were_served = [draft.successor(old) for old in settings.secondaries(draft.before)]
    for profile in secondaries if draft.hermes.isolates_profiles else ():
        if profile not in were_served and (jobs := settings.enabled_jobs(draft, profile)):
            draft.note(
                f"Profile {profile.name} has enabled cron jobs ({', '.join(jobs)}), "
                "which the multiplexer will run."
            )


def _refuse_unserved_bots(draft: Draft, profile: Profile, answering: Answering) -> None:
    bots, apart = Bots(draft, profile), "declare `gateway.mode: standalone`"
    for platform in bots.active():
        places = ", ".join(sorted({str(held.place) for held in bots.holdings(platform)}))
        found = f"profile {profile.name} has a {platform.name} bot of its own ({places})"
        first = answering.owners[platform.name][0]
        if draft.hermes.isolates_profiles:
            if platform.name == "webhook":
                draft.refuse(
                    f"{found}, which a multiplexer runs only for the default profile; "
                    f"move it there, or {apart}"
                )
        elif first != profile:
            draft.refuse(
                f"{found}, and so has {first.name}. This Hermes' multiplexer would put a person "
                f"who talks to both into one session; upgrade Hermes, or {apart}"
            )
        elif platform.name in _ONLY_FOR_THE_DEFAULT or _listens(bots, platform):
            upgrade = "" if platform.name == "webhook" else "upgrade Hermes, "
            draft.refuse(
                f"{found}, which this Hermes' multiplexer cannot run for a named profile; "
                f"move it to the default profile, {upgrade}or {apart}"
            )


def _listens(bots: Bots, platform: Platform) -> bool:
    places = bots.places(platform, "FEISHU_CONNECTION_MODE:extra.connection_mode")
    return platform.name == "feishu" and "webhook" in map(bots.value, places[-1:])
