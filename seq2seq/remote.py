"""A model behind the OpenAI chat protocol. The key is read from OPENAI_API_KEY and stored nowhere."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai

from seq2seq import ModelError
from seq2seq.formats import chat_messages
from seq2seq.responder import Completion, OnText, Request, Sampling

CONCURRENCY, RETRIES, TIMEOUT_SECONDS = 8, 4, 120


class RemoteResponder:
    precision = "auto"
    revision: str | None = None

    def __init__(self, spec: str, sampling: Sampling) -> None:
        if not (match := re.fullmatch(r"openai:(.+?)@(https?://[^@?\s]+)", spec)):
            raise ModelError(
                "A remote model is written openai:MODEL@BASE_URL, as in openai:llama3@http://127.0.0.1:8000/v1. "
                "A key goes in OPENAI_API_KEY, not in the URL."
            )
        self._model, self._url = match.groups()
        self._sampling = sampling
        key = os.environ.get("OPENAI_API_KEY") or "not-set"
        self._client = openai.OpenAI(base_url=self._url, api_key=key, max_retries=RETRIES, timeout=TIMEOUT_SECONDS)

    def complete(self, requests: Sequence[Request], on_text: OnText | None = None) -> list[Completion]:
        with ThreadPoolExecutor(CONCURRENCY) as pool:
            completions = list(pool.map(self._complete, requests))
        for index, completion in enumerate(completions if on_text else []):
            assert on_text
            on_text(index, completion.text)
        return completions

    def _complete(self, request: Request) -> Completion:
        if request.blend:
            raise ModelError("A remote model gives no logits to blend. Send it one prompt.")
        messages: Any = chat_messages(request.history, request.prompt, request.role)
        try:
            choice = self._client.chat.completions.create(
                model=self._model,
                messages=messages,
                temperature=self._sampling.temperature,
                max_tokens=self._sampling.max_new_tokens,
                seed=request.seed % 2**31,
            ).choices[0]
        except (openai.OpenAIError, AttributeError, IndexError, TypeError) as error:
            cause = str(error).replace(self._client.api_key, "***")[:300]
            raise ModelError(
                f"{self._model} at {self._url} gave no reply ({cause}). Check the server, the model's name and the key."
            ) from None
        content: Any = choice.message.content or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        return Completion(text.strip(), cut_off=choice.finish_reason == "length")
