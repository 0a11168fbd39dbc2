# Written for the large agent's model, which reads each in brackets after the user's message. `none` sends nothing.
# The model follows the words that it should start with far better than a description of the move.
none: Just reply as usual.
ask: Ask me one short question about what I said, and nothing else. Start with "How did" or "What did".
comfort: Comfort me, without a question. Start with "I'm so sorry".
advise: Give me one short, practical tip.
praise: Praise me in one short sentence. Start with "Well done".
share: Tell me briefly that others go through this too. Start with "A lot of people".
agree: Agree with me. Start with "You're right".
encourage: Encourage me. Start with "You've got this".
comfort_ask: Start with "I'm sorry to hear that", then ask me a question.
praise_ask: Start with "Congratulations", then ask me a question.
react_ask: React to that in a few words, then ask me one short question.
answer: Answer my question directly.
reflect: Say back how I must feel. Start with "It sounds like you".
wrap_up: Wish me well with what I told you about, and say "Take care".
