"""Fetching a published corpus from the Hugging Face Hub, or from its cache."""

import logging
import threading
from collections.abc import Iterable

from parl.corpora.corpus import SPLITS
from parl.corpora.dialogue import RawDialogue
from parl.corpora.readers import HubCopy
from parl.errors import UserError

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 4


class HubUnreachableError(UserError):
    """The corpus is neither in the cache nor to be had from the Hub."""


def read_hub(name: str, copy: HubCopy) -> dict[str, Iterable[RawDialogue]]:
    """Return the dialogues of each split of a corpus on the Hub."""
    import datasets  # takes seconds, and chatting never needs it

    was_offline = datasets.config.HF_HUB_OFFLINE
    # Offline, `datasets` answers from its cache at once instead of retrying for minutes.
    datasets.config.HF_HUB_OFFLINE = was_offline or not hub_has(copy.id)
    try:
        published = datasets.load_dataset(copy.id, revision=copy.revision)
    except (OSError, ValueError) as error:
        raise HubUnreachableError(
            f"{name} is not in data/{name} and cannot be had from the Hub ({copy.id}). "
            "Download it from its publisher and give its folder."
        ) from error
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline

    splits: dict[str, Iterable[RawDialogue]] = {}
    for split, aliases in SPLITS.items():
        alias = next(alias for alias in aliases if alias in published)
        splits[split] = map(copy.read_row, published[alias])
    return splits


def hub_has(hub_id: str) -> bool:
    """Return whether the Hub answers for a data set within a few seconds."""
    from huggingface_hub import HfApi  # it reads its settings on import, so a command must have set them first

    answered = threading.Event()

    def ask() -> None:
        try:
            HfApi().dataset_info(hub_id, timeout=TIMEOUT_SECONDS)
        except Exception as error:  # whatever went wrong, the answer is no
            log.debug("The Hub did not give %s: %s", hub_id, error)
        else:
            answered.set()

    # A thread, because the client's timeout does not cover a name lookup that hangs.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(TIMEOUT_SECONDS)
    return answered.is_set()
