# The 2022 prompts: four behaviours, each with and without the question. Its published responder expects these strings.
none: Just reply as usual.
ask: ask me for further details.
comfort: I'm in a negative mood, please comfort me.
advise: give me some advice.
praise: I'm in a positive mood, please congratulate me and praise me.
comfort_ask: I'm in a negative mood, please comfort me. ask me for further details.
advise_ask: give me some advice. ask me for further details.
praise_ask: I'm in a positive mood, please congratulate me and praise me. ask me for further details.
