# The shipped responder is tuned on these exact texts. `none` sends nothing: its text only places it among the others.
none: Just reply as usual.
ask: Ask me a question.
comfort: Comfort me.
advise: Give me advice.
praise: Congratulate me.
share: Share your own experience.
agree: Agree with me.
encourage: Encourage me.
comfort_ask: Comfort me, then ask.
praise_ask: Congratulate me, then ask.
