"""ADK agents that the tests name on the command line."""

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.events import Event
from google.adk.models import BaseLlm, LlmResponse
from google.genai import types

from parl.integrations.adk import prompt_policy
from parl.integrations.adk.contents import as_content, as_messages

sessions = {}


def look_up(key: str) -> dict:
    """Finds a value."""
    return {"value": {"a": "red"}[key]}


class UntilDone(BaseAgent):
    """Its own stop rule: run the worker until it says so."""

    async def _run_async_impl(self, context):
        while "done" not in context.session.state.get("said", ""):
            async for event in self.sub_agents[0].run_async(context):
                yield event


def worker(model):
    inner = LlmAgent(
        name="worker", model=model, instruction=lambda _: "Keep {braces}.", tools=[look_up], output_key="said"
    )
    return UntilDone(name="loop", sub_agents=[inner])


class Parrot(BaseLlm):
    seen: list = []

    async def generate_content_async(self, llm_request, stream=False):
        self.seen.append(messages := as_messages(llm_request))
        if "crash" in messages[-1]["content"]:
            raise KeyError("crash")
        yield LlmResponse(content=as_content(f"Heard: {messages[-1]['content'].splitlines()[-1]}", {}))


class Counting(BaseAgent):
    async def _run_async_impl(self, context):
        sessions.setdefault(context.session.id, []).append(dict(context.session.state))
        text = (
            "Score: 5"
            if "rubric" in context.user_content.parts[0].text
            else f"This is turn {len(sessions[context.session.id])}."
        )
        yield Event(author=self.name, content=types.Content(role="model", parts=[types.Part(text=text)]))


counting = Counting(name="counting")
parrot = LlmAgent(name="parrot", model=Parrot(model="parrot"), before_model_callback=prompt_policy("run"))
root_agent = None


def congratulates_winners(histories, replies):
    return [
        ("Congratulate" if "won" in h[-1]["content"] else "Comfort") in r
        for h, r in zip(histories, replies, strict=True)
    ]


def length(dialogues):
    return [len(dialogue[-1]["content"]) for dialogue in dialogues]
