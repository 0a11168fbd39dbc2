"""Images, videos and audio in messages: the placeholder tokens that stand for them, and the tensors that fill those."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers import AutoProcessor

from seq2seq import ModelError

# A message's key for each kind, with the processor's argument and the stem of its token's name.
KINDS = {"images": ("images", "image"), "videos": ("videos", "video"), "audios": ("audio", "audio")}
Media = Mapping[str, Sequence[Any]]
_PER_TOKEN = ("input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids")


def media_of(messages: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    found = {kind: [item for message in messages for item in message.get(kind, ())] for kind in KINDS}
    return {kind: items for kind, items in found.items() if items}


class MediaEncoder:
    def __init__(self, config: Any) -> None:
        self._name = config.name_or_path
        ids = {kind: getattr(config, f"{stem}_token_id", None) for kind, (_, stem) in KINDS.items()}
        self.token_ids: dict[str, int] = {kind: token for kind, token in ids.items() if token is not None}
        self._processor = AutoProcessor.from_pretrained(self._name) if self.token_ids else None

    def placeholders(self, media: Media) -> list[int]:
        return [token for kind, items in media.items() for token in self._process(kind, items)["input_ids"][0].tolist()]

    def inputs(self, ids: Sequence[int], media: Media) -> dict[str, torch.Tensor]:
        """The model's further arguments, once the placeholders in `ids` are known to match the media."""
        tensors: dict[str, torch.Tensor] = {}
        for kind in self.token_ids.keys() | media.keys():
            processed = self._process(kind, media[kind]) if media.get(kind) else {"input_ids": torch.zeros(0)}
            needed, found = int((processed["input_ids"] == self.token_ids[kind]).sum()), ids.count(self.token_ids[kind])
            if needed != found:
                raise ModelError(
                    f"The {kind} fill {needed} placeholders, and the input has {found}. If the dialogue outgrew the "
                    "model's input, shorten it."
                )
            tensors |= {name: tensor for name, tensor in processed.items() if name not in _PER_TOKEN}
        return tensors

    def _process(self, kind: str, items: Sequence[Any]) -> Any:
        if self._processor is None or kind not in self.token_ids:
            raise ModelError(f"The model {self._name} cannot take {kind}. Use one that can, or leave them out.")
        argument, stem = KINDS[kind]
        text = getattr(self._processor, f"{stem}_token") * len(items)
        return self._processor(text=[text], add_special_tokens=False, return_tensors="pt", **{argument: list(items)})
