responder: openai:HuggingFaceTB/SmolLM2-135M-Instruct@http://127.0.0.1:8000/v1
system_prompt: You work at the support desk of a printer maker. Be brief.
max_new_tokens: 24
concurrency: 1 # transformers serve answers one request at a time, and samples only when told to
request_options:
  generation_config: '{"do_sample": true}'

prompts: examples/support_desk/prompts.yaml
data: examples/support_desk/dialogues.csv
from_logs: true
reward: examples/support_desk/reward.py:house_style

learner: ridge
envs: 12
branches: 5
total_timesteps: 240
learning_starts: 0
validation_dialogues: 12
prices: [0.15, 0.60]
