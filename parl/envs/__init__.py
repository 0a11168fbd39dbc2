"""Environments: dialogues between the agent and a simulated or real user."""
