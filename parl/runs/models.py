"""Loading the model that has a role: the responder, the user or the judge."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from parl.agent.function_responder import FunctionResponder
from parl.agent.guarded_speech import GuardedSpeaker
from parl.agent.remembering import RememberingSpeaker
from parl.agent.speech import ATTEMPTS, Speaker
from parl.core import paths
from parl.core.integrations import integration_for, is_agent
from parl.core.specs import is_function
from parl.rewards.terms.judged import JUDGE_ROOM, JUDGE_TOKENS
from parl.runs.access import Access
from parl.runs.model_names import profile_of
from parl.runs.settings import Settings
from seq2seq import is_remote, responder
from seq2seq.types import ReasoningRoom, Remote, Responder, Sampling

_TIMEOUTS_FOR_AN_AGENT = 5  # one turn of an agent may take several calls to its model


@dataclass(frozen=True)
class ModelLoader:
    """Turns the specs in some settings into models: local ones, remote ones, agents and functions."""

    settings: Settings
    access: Access = field(default_factory=Access)
    default_responder: Path = paths.SHIPPED_RESPONDER  # what the spec `default` stands for
    pins: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # each role's revision and precision

    def model(self, role: str, spec: str | None = None) -> Responder:
        """Load the model in a role, or with `spec`, another model in that role."""
        pins = {} if spec else self.pins.get(role, {})
        spec = spec or self.settings.model(role)
        limits = self.settings.limits
        if is_function(spec):
            setting = role if self.settings.flat()[role] else "responder"
            return FunctionResponder(self.access.given.function(setting), setting, limits.concurrency)
        if is_agent(spec):
            timeout = _TIMEOUTS_FOR_AN_AGENT * limits.timeout
            return integration_for(spec).make_responder(spec, self.access.trust, timeout)
        return responder.load(
            paths.responder_spec(spec, self.default_responder),
            Sampling(max_new_tokens=JUDGE_TOKENS) if role == "judge" else self.sampling(),
            self.access.device,
            pins.get("precision", self.settings.models.precision),
            pins.get("revision"),
            self._remote(role, spec),
        )

    def speaker(self, role: str) -> Speaker:
        """Return the speaker for a role, which loads its model on first use."""
        spec = self.settings.model(role)
        if profile_of(spec).is_guarded:
            return GuardedSpeaker(partial(self.model, role))
        is_local = not (is_remote(spec) or is_agent(spec) or is_function(spec))
        kind = RememberingSpeaker if is_local and self.settings.has_goal else Speaker
        return kind(
            partial(self.model, role),
            drop_repeats=is_local and self.settings.models.penalty > 0,
            attempts=1 if is_agent(spec) else ATTEMPTS,  # an agent's tools would act again
            may_echo=self.settings.has_goal,  # a user with a case may have the same true answer twice
        )

    def sampling(self) -> Sampling:
        """Return how the responder and the user sample."""
        models = self.settings.models
        return Sampling(models.temperature, max_new_tokens=models.reply_tokens, repeat_penalty=models.penalty)

    def _remote(self, role: str, spec: str) -> Remote:
        limits = self.settings.limits
        is_responder = spec == self.settings.models.responder
        return Remote(
            concurrency=limits.concurrency,
            timeout=limits.timeout,
            key_variables=(f"PARL_{role.upper()}_API_KEY", "OPENAI_API_KEY"),
            options=json.loads(limits.request_options) if is_responder else {},
            prices=limits.prices_of(role),
            ledger=self.access.ledger,
            reasoning_room=JUDGE_ROOM if role == "judge" else ReasoningRoom(),
        )
