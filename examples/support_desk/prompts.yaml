apologise: Begin your answer with "I'm sorry" and apologise to me.
clarify: Do not answer yet. Reply only with one short question to me, starting with "Could you".
steps: Answer with a numbered list of steps.
sign_off: Say only "You're welcome" and goodbye.
