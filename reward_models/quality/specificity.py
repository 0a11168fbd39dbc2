"""How much a reply belongs to its own dialogue, rather than to any. Fitted weights depend on every rule here."""

from collections.abc import Sequence

import numpy as np
import torch

from reward_models.discriminator import dialogue_vectors
from reward_models.metrics import Dialogue, Utterance, embeddings_of, mean_embedding, other_turns
from reward_models.scorer import Scorer

_MATCH_WEIGHT = 0.25
_COSINE_WEIGHT = 2.0
_SPECIFIC_ENOUGH = 9.25  # two in three of people's replies reach this, and nothing is gained beyond it
_WHOLLY_GENERIC = 3.6
_SENTENCE_WORDS = 14  # a shorter reply counts in proportion, since a brief reaction need not be specific


@torch.no_grad()
def genericness(scorer: Scorer, dialogues: Sequence[Dialogue], replies: Sequence[Utterance]) -> np.ndarray:
    """Return 0 for each reply that is specific to its dialogue, and about 1 for a sentence that would fit any.

    The towers learnt to pick each dialogue's reply out of other dialogues' replies. A reply that fits them all alike
    is of no use for that, so its vector is short, and it matches this dialogue no better than another.
    """
    said = embeddings_of(replies)
    dialogue_side, reply_side = scorer.discriminator.towers(
        torch.from_numpy(dialogue_vectors(dialogues)), torch.from_numpy(said)
    )
    distinctness = reply_side.norm(dim=1).numpy()
    match = (dialogue_side * reply_side).sum(dim=1).numpy()

    heard = np.stack([mean_embedding(other_turns(dialogue)) for dialogue in dialogues])
    cosine = (heard * said).sum(axis=1)

    specificity = distinctness + _MATCH_WEIGHT * match + _COSINE_WEIGHT * cosine
    shortfall = np.maximum(0, _SPECIFIC_ENOUGH - specificity) / (_SPECIFIC_ENOUGH - _WHOLLY_GENERIC)
    lengths = np.array([len(reply.words) for reply in replies])
    return shortfall * np.minimum(1, lengths / _SENTENCE_WORDS)
