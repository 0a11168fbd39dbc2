"""Write savedmodels/large: its config, and a policy that SAC learns from the stored replies of the rehearsal."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import tyro
from large_parts import PROMPTS, REFERENCE, RESULTS, SEED
from large_rehearsal import kind_of, rehearsed
from large_tree import State, Tree

import parl
from parl.agent.features import PlainFeatures
from parl.agent.observation import Observer
from parl.agent.policy import Policy
from parl.cli.command import command
from parl.core import paths
from parl.learners import Problem, make_learner
from parl.prompts.spaces import ActionSpace, build_space
from parl.runs.folder import Run
from parl.runs.settings import Settings
from parl.simulation.batch import SiblingGroup
from parl.storage import layout
from parl.storage.files import read_json, write_json
from parl.storage.tensors import write_tensors
from reward_models.encoder import Encoder, Memory
from seq2seq import LARGE_MODEL, PINNED_REVISIONS

SYSTEM_PROMPT = (
    "You are PARL, a chatbot who talks like a warm, witty friend. Reply in one or two short sentences, in everyday "
    "words, about the specific thing that the person said. Never ask what they already told you. You are an AI, so "
    "never invent experiences. Follow the note in brackets after their message, and never mention it.\n\n"
    "Your style:\n"
    "I burnt my son's birthday cake. -> Oh no, on his big day too! Did you make a dash to the bakery?\n"
    "I finally ran my first 10k. -> Ten whole kilometres, well done! Are your legs still speaking to you?\n"
    "Grandpa's watch stopped, and I miss him. -> Little things bring it all back. What was he like?\n"
    "Luckily the vet said she's fine. -> Phew, what a relief! She deserves an extra treat tonight."
)
SETTINGS = Settings().changed(
    data=("sample",),
    responder=paths.LARGE,
    prompts=paths.LARGE,
    system_prompt=SYSTEM_PROMPT,
    temperature=0.3,
    max_new_tokens=56,
    observation="plain",
)
REWARD = "quality"
GRADIENT_STEPS = 300

_SCORES = RESULTS / "rehearsal_scores.json"


class FewAxes(PlainFeatures):
    """The rehearsal has too few states to learn from more axes of the embeddings."""

    utterance_axes = 4
    dialogue_axes = 1


def score(data: Path) -> None:
    """Score every reply of the rehearsal anew, as after a refit of the reward. This calls no responder."""
    tree = Tree("validation", data)
    states = sorted(tree.turns)
    histories = [tree.history(State(opener, path[:-1])) for opener, path in states]
    scores = parl.load_reward(REWARD)(histories, [tree.turns[state].reply for state in states]).total
    write_json(_SCORES, {state.name: round(float(value), 4) for state, value in zip(states, scores, strict=True)})


def write(data: Path) -> None:
    """Train the policy on the stored scores, and write it with the config."""
    tree = Tree("validation", data)
    states = list(rehearsed(tree))
    observer = Observer.fit(FewAxes(Memory(Encoder())), list(map(tree.history, states)))
    space = build_space(SETTINGS.models.action_space, PROMPTS, observer.embed)
    policy = train(sibling_groups(tree, states, observer, space, read_json(_SCORES)), space)

    pin = {"revision": PINNED_REVISIONS[LARGE_MODEL]}  # without a precision, each machine takes its fastest
    run = Run.open(paths.LARGE_AGENT)
    run.settings = SETTINGS.changed(reward=REWARD)
    run.models = {"responder": pin, "user": pin}
    run.prompts = PROMPTS
    run.action_space = space.to_json()
    run.observation = observer.to_json()
    run.non_commercial = ["data", "reward_models"]
    run.write_config()
    write_tensors(run.folder / layout.POLICY, policy.tensors)


def sibling_groups(
    tree: Tree, states: Sequence[State], observer: Observer, space: ActionSpace, scores: Mapping[str, float]
) -> list[SiblingGroup]:
    """Return the stored replies at some states as a learner takes them. Nothing looks ahead.

    A prompt that was not tried at a state gets its usual lead over the reference. Else a few lucky replies would be
    enough for a prompt that is poor on the whole to win the states near them.
    """
    tried = [[scores.get(state.after(prompt).name, np.nan) for prompt in space.names] for state in states]
    leads = pd.DataFrame(tried, columns=space.names)
    leads = leads.sub(leads[REFERENCE], axis=0)
    is_ordinary = [kind_of(state, tree) == "other" for state in states]  # where every prompt is drawn evenly
    rewards = leads.fillna(leads[is_ordinary].mean()).to_numpy()
    observations = observer(list(map(tree.history, states)))
    return [
        SiblingGroup(observation, space.points, row, observation[None], terminal=np.ones(len(row), bool))
        for observation, row in zip(observations, rewards, strict=True)
    ]


def train(groups: Sequence[SiblingGroup], space: ActionSpace, steps: int = GRADIENT_STEPS) -> Policy:
    """Return the policy of PARL's own SAC, given all the groups as one step of training."""
    settings = SETTINGS.changed(envs=len(groups), updates_per_state=steps / len(groups), learning_starts=0)
    learner = make_learner(settings.learner, Problem(space, len(groups[0].observation), len(space.names), SEED))
    learner.update(groups)
    return learner.export()


if __name__ == "__main__":
    with command():
        tyro.extras.subcommand_cli_from_dict({"score": score, "write": write}, description=__doc__)
