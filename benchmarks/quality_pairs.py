"""A person's reply beside each kind of bad reply, in test dialogues. No wording here is trained on."""

import random
from pathlib import Path

from quality_fit import LABELS

from parl.core.history import History
from parl.corpora.loading import load_corpus
from parl.corpora.rated_sets import read_wrong_replies
from parl.diagnostics.contexts import Context, sample_contexts, with_human_reply
from parl.diagnostics.reply_pairs import Pair, human_against_bad
from reward_models.text import STOP_WORDS, words

CONTEXTS = 200  # of each corpus
FEWEST_KEYWORDS = 3

# Longer and warmer than the stock phrases of `parl evaluate reward`, and as empty.
WARM_STOCK_PHRASES = (
    "That sounds like quite an experience. How are you feeling about it now?",
    "Wow, that's really something. I'd love to hear more about it.",
    "Thanks for opening up to me. It means a lot that you would share that.",
    "I can totally relate to that. We've all been there at some point.",
    "It sounds like you have a lot on your mind. What happened next?",
    "Oh really? That must have been something. What was it like for you?",
    "I get where you're coming from, and I think many people would feel the same.",
    "Things like that really make you stop and think, don't they?",
    "Whatever happens, just remember to take it one day at a time.",
    "That's a big deal! What do you think you'll do about it?",
)
# More of that kind, by two models that had seen nothing of the reward. No setting was chosen on the second file.
FRESH_STOCK_PHRASES = {split: LABELS / f"stock_phrases_{split}.txt" for split in ("validation", "test")}

# For each kind of bad reply, the kinds of training reply that are left out before it is tried.
LEFT_OUT = {
    "stock_phrase": {"stock_phrase", "stock"},
    "warm_stock_phrase": {"stock_phrase", "stock"},
    "fresh_stock_phrase": {"stock_phrase", "stock"},
    "keyword_list": {"keyword_list"},
    "echo": {"echo", "parrot"},
    "earlier_turn": {"earlier_turn", "rehash", "same_move"},
    "shuffled": {"shuffled"},
    "wrong_sentiment": {"wrong_sentiment", "wrong_exclamation", "tactless"},
    "other_dialogue": {"other_dialogue"},
    "adversarial": {"adversarial", "keyword"},
}


def bad_reply_pairs(data: Path, split: str) -> dict[str, list[Pair]]:
    """Return the pairs of each kind: from EmpatheticDialogues, and DailyDialog++'s for `adversarial`."""
    rng = random.Random(0)
    corpus = load_corpus(str(data / "empathetic_dialogues"))
    contexts = with_human_reply(sample_contexts([corpus], split, CONTEXTS))
    pairs = human_against_bad(contexts)
    pairs["warm_stock_phrase"] = [_against(context, rng.choice(WARM_STOCK_PHRASES)) for context in contexts]
    lists = [_keywords(context.history) for context in contexts]
    pairs["keyword_list"] = [_against(context, text) for context, text in zip(contexts, lists, strict=True) if text]
    if split == "test":  # the other split is trained on
        pairs["adversarial"] = [
            Pair(each.history, rng.choice(each.relevant), rng.choice(each.adversarial))
            for each in rng.sample(read_wrong_replies(data / "rated", "test"), CONTEXTS)
        ]
    fresh = FRESH_STOCK_PHRASES[split].read_text().splitlines()
    pairs["fresh_stock_phrase"] = [_against(context, rng.choice(fresh)) for context in contexts]
    return {kind: pairs[kind] for kind in LEFT_OUT if kind in pairs}


def _against(context: Context, bad: str) -> Pair:
    return Pair(context.history, context.human_reply, bad)


def _keywords(history: History) -> str:
    keywords = [word for word in words(history[-1]["content"]) if word not in STOP_WORDS]
    return ", ".join(keywords).capitalize() + "." if len(keywords) >= FEWEST_KEYWORDS else ""
