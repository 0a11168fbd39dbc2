"""Loading what a server starts with: a run or just prompts, and a responder if it has one."""

import json
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial

from parl.agent.speech import Speaker
from parl.errors import UserError
from parl.prompts.sets import load_prompts
from parl.runs.arguments import read_arguments
from parl.runs.assembly import REPLACEABLE, Access, assemble, with_arguments
from parl.runs.folder import Run
from parl.runs.model_names import folder_first
from parl.runs.models import ModelLoader
from parl.runs.settings import Settings
from parl.serving.local import LocalReplies
from parl.serving.options import Options
from parl.serving.packing import load_fixed, none_version, run_version
from parl.serving.page.games import GameRoutes
from parl.serving.policies import WARM_UP, FixedPolicy, RunPolicy
from parl.serving.replies import Replies
from parl.serving.upstream import UpstreamReplies
from parl.traffic.versions import Version
from seq2seq.models import REPLY_ROOM
from seq2seq.remote import RemoteResponder


@dataclass(frozen=True)
class Parts:
    """The policy that a server starts with, and what writes its replies."""

    version: Version
    policy: FixedPolicy
    replies: Replies | None
    responder: str  # its spec, which is empty if there is none
    games: GameRoutes = field(default_factory=partial(GameRoutes, None, 0))


def load_parts(run: Run | None, options: Options, worker: Executor) -> Parts:
    """Load and warm up the models. Call this on `worker`, the thread that will run them."""
    if options.play and not (run and run.settings.has_goal):
        raise UserError("--play needs the run of a task with a goal, such as --run-dir negotiation.")
    parts = _from_a_run(run, options, worker) if run else _from_prompts(options, worker)
    if options.learn:
        parts.policy.embed(WARM_UP)
    return parts


def _from_a_run(run: Run, options: Options, worker: Executor) -> Parts:
    arguments = read_arguments({"responder": options.responder} if options.responder else {}, REPLACEABLE)
    run = with_arguments(run, arguments)
    access = Access(options.device, options.trust or arguments.trusts(run.settings))
    world = assemble(replace(run, settings=_with_room(run.settings, options)), access).world
    agent = world.agent
    assert agent.policy
    replies = _replies(agent.speaker, run.settings, options, worker)
    policy = RunPolicy(agent)
    worker.submit(policy.warm_up)
    games = GameRoutes(world.task if options.play else None, world.utterances)
    return Parts(run_version(run, agent.policy.tensors), policy, replies, run.settings.models.responder, games)


def _from_prompts(options: Options, worker: Executor) -> Parts:
    assert options.prompts
    version = none_version(load_prompts(options.prompts))
    access = Access(options.device, trust=True)  # only the command line names code
    policy = load_fixed(version, access)
    if not options.responder:
        return Parts(version, policy, replies=None, responder="")
    settings = Settings().changed(responder=folder_first(options.responder))
    speaker = ModelLoader(_with_room(settings, options), access).speaker("responder")
    return Parts(version, policy, _replies(speaker, settings, options, worker), options.responder)


def _with_room(settings: Settings, options: Options) -> Settings:
    """A local model reserves room for the longest reply that a client may ask for."""
    return settings.changed(max_new_tokens=_longest_reply(settings, options))


def _longest_reply(settings: Settings, options: Options) -> int:
    return options.max_tokens or max(settings.models.reply_tokens, REPLY_ROOM)


def _replies(speaker: Speaker, settings: Settings, options: Options, worker: Executor) -> Replies:
    system_prompt = settings.models.system_prompt
    model = speaker.responder
    if isinstance(model, RemoteResponder):
        return UpstreamReplies(model, system_prompt, json.loads(settings.limits.request_options))
    sampling = ModelLoader(settings).sampling()
    replies = LocalReplies(speaker, system_prompt, sampling, _longest_reply(settings, options), worker)
    replies.warm_up()
    return replies
