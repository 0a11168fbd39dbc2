"""A local model as ADK's `BaseLlm`. Serving and training both go through `answer`, so their inputs are the same."""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import lru_cache

from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.genai import types

from parl.core import paths
from parl.core.batching import model_thread
from parl.core.history import History
from parl.core.seeds import derive
from parl.integrations.adk.config import before_stop, check_config, fitting_json, json_schema, sampling_for
from parl.integrations.adk.contents import Prompted, as_content, as_message, as_messages, spoken_text, text_content
from parl.integrations.adk.transfers import TRANSFER_TOOL
from parl.rollouts.actor import Actor
from parl.rollouts.sampling import FrozenClient
from parl.runs.model_names import folder_first
from seq2seq import ModelError
from seq2seq.continuation import Continuer
from seq2seq.models import StoredModel
from seq2seq.thoughts import without_thoughts
from seq2seq.types import Sampling

SCHEMA_ATTEMPTS = 3  # to get an answer that fits an `output_schema`
LOADED_MODELS = 16  # one for each model and sampling, so a callback that varies the sampling must not fill the memory
_QUOTED_CHARACTERS = 200

WORKER = model_thread()


class ParlLlm(BaseLlm):
    """A local model for any `LlmAgent`, loaded on first use.

    `model` is a Hub id, a folder such as `parl grpo` writes, or `default`. An agent's `generate_content_config`
    overrides the sampling that is given here.
    """

    temperature: float = 0.7
    max_new_tokens: int = 128
    device: str = "auto"
    precision: str = "auto"
    frozen: bool = False
    """`parl grpo --agent` leaves it in place: for a simulated user inside the agent."""

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        """Yield the whole answer at once. One that must fit a schema is sampled again until it does, or raises."""
        config = llm_request.config
        check_config(config, in_training=False)
        sampling = sampling_for(config, Sampling(self.temperature, max_new_tokens=self.max_new_tokens))
        loading = WORKER.submit(_serving_actor, self.model, sampling, self.device, self.precision)
        actor = await asyncio.wrap_future(loading)

        for attempt in range(SCHEMA_ATTEMPTS if sampling.temperature else 1):
            seed = None if config.seed is None else derive(config.seed, attempt)
            response = await answer(actor, llm_request, seed)
            if _has_due_form(response.content, config):
                yield response
                return
        raise ModelError(
            f"{self.model} gave no JSON that fits the agent's output_schema. It wrote: "
            f"{spoken_text(response.content)[:_QUOTED_CHARACTERS]!r}. Use a stronger model, or more max_new_tokens."
        )


async def answer(actor: Actor, request: LlmRequest, seed: int | None = None) -> LlmResponse:
    """Return the actor's answer to one of ADK's requests."""

    def as_quoted_later(text: str) -> str:
        return as_message(as_content(without_thoughts(text), request.tools_dict))["content"]

    messages, prompt = _messages_and_prompt(request)
    written = await actor.write(messages, prompt, as_quoted_later, seed)
    text = before_stop(written.text, request.config.stop_sequences)
    schema = json_schema(request.config)
    as_json = None if schema is None else fitting_json(text, schema)
    usage = types.GenerateContentResponseUsageMetadata(
        prompt_token_count=written.tokens_read,
        candidates_token_count=written.tokens_written,
        total_token_count=written.tokens_read + written.tokens_written,
    )
    content = text_content("model", as_json) if as_json else as_content(text, request.tools_dict)
    return LlmResponse(content=content, usage_metadata=usage)


def _messages_and_prompt(request: LlmRequest) -> tuple[History, str]:
    """Take the policy's prompt out of the user's message again, so that the model's own format can place it.

    Beside tools it stays in the text, because later calls of the same turn extend that text.
    """
    messages = as_messages(request)
    prompted = next((each for each in reversed(request.contents) if isinstance(each, Prompted)), None)
    has_tools = any(name != TRANSFER_TOOL for name in request.tools_dict)
    if prompted is None or has_tools or messages[-1] != as_message(prompted):
        return messages, ""
    return [*messages[:-1], as_message(prompted.plain)], prompted.prompt


def _has_due_form(content: types.Content, config: types.GenerateContentConfig) -> bool:
    schema = json_schema(config)
    if schema is None or any(part.function_call for part in content.parts):
        return True
    return fitting_json(spoken_text(content), schema) is not None


@lru_cache(LOADED_MODELS)
def _serving_actor(spec: str, sampling: Sampling, device: str, precision: str) -> Actor:
    """Return one actor for all sessions. It finds the tokens that a call goes on from by the call's messages."""
    model = StoredModel(paths.responder_spec(folder_first(spec)))
    greedy = sampling.temperature == 0
    client = FrozenClient(model, replace(sampling, temperature=1) if greedy else sampling, device, precision, WORKER)
    return Actor(client, Continuer(model, sampling.max_new_tokens), secrets.randbits(63), greedy, record=False)
