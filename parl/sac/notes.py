"""What training tells its user on the side: how long it will take, and what it has used."""

import logging

from parl.envs.world import World
from parl.settings import Settings

log = logging.getLogger(__name__)


def note_usage(world: World) -> None:
    if (
        (ledger := world.agent.loader.ledger)
        and (spent := ledger.spent).requests
        and not world.agent.loader.settings.workers
    ):
        log.info("Remote calls so far: %d, with %d input and %d output tokens, at a cost of %.4g.", *spent)
    counts = world.counts()
    if 3 * counts["assistant/cut_off"] > counts["assistant/attempts"]:
        log.warning("Over a third of the replies were cut off. A higher --max-new-tokens would let them end.")
    if counts["judge/unreadable"]:
        log.warning(
            "The judge gave %d unreadable answers; %d replies got no mark.",
            counts["judge/unreadable"],
            counts["judge/unmarked"],
        )


def note_time_left(settings: Settings, timesteps: int, per_second: float) -> None:
    minutes = max(0, settings.total_timesteps - timesteps) / per_second / 60
    note = f"At {per_second:.1f} replies a second, timestep {settings.total_timesteps:,} is about "
    note += f"{minutes:.0f} minutes away." if minutes < 120 else f"{minutes / 60:.0f} hours away."
    if settings.max_minutes and settings.max_minutes < minutes:
        note += (
            f" --max-minutes stops this run near timestep {timesteps + per_second * 60 * settings.max_minutes:,.0f}."
        )
    elif minutes >= 120:
        note += " --max-minutes caps that" + (", and --envs 64 in a new run is faster." if settings.envs < 8 else ".")
    log.info(note)
