"""The `quality` reward: how highly people would rate a reply, in its dialogue.

`passages` says what a frozen language model reads, `cues` and `specificity` what else is measured, `model` scores, and
`fit` learns.
"""
