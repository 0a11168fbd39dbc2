"""Unique numbers in ADK: a simulated user for `--user`, and a player with a tool for `--agent`."""

from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.readonly_context import ReadonlyContext

from parl.integrations.adk import ParlLlm

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def brief(context: ReadonlyContext) -> str:
    """PARL puts each episode's `brief` and `numbers` into its session's state."""
    return f"{context.state['brief']} Answer in a few words."


user = LlmAgent(name="holder", model=ParlLlm(model=MODEL, temperature=0, max_new_tokens=12), instruction=brief)


def count_unique(numbers: list[int]) -> dict[str, Any]:
    """Counts the different numbers."""
    return {"unique": len(set(numbers))}


root_agent = LlmAgent(
    name="player",
    model=ParlLlm(model=MODEL),
    instruction='Ask "What is number k?" for each of my numbers. Then say "There are m unique numbers."',
    tools=[count_unique],
)
