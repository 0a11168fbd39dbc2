"""An ordinary ADK agent, with a trained prompt policy added in one line: `adk run examples/adk/companion`."""

import os

from google.adk.agents import LlmAgent

from parl.integrations.adk import ParlLlm, prompt_policy

root_agent = LlmAgent(
    name="companion",
    model=ParlLlm(model="HuggingFaceTB/SmolLM2-135M-Instruct", max_new_tokens=40),
    instruction="You are a friend in a chat. Answer in one or two sentences.",
    before_model_callback=prompt_policy(os.environ.get("PARL_RUN")),  # without a run, the shipped policy
)
