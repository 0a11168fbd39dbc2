"""The term that was learnt from users' thumbs up and down."""

from parl.rewards.term import Need, Sources, Term, Turns
from reward_models.rewards import Scores


class Ratings(Term):
    """`ratings`: how likely the reply is to get a thumbs up."""

    needs = Need.RATINGS_MODEL
    bounds = (0.0, 1.0)

    def __init__(self, name: str, sources: Sources) -> None:
        super().__init__(name, sources)
        self._model = sources.ratings_model()
        self.warnings = self._model.warnings

    def score(self, turns: Turns) -> Scores:
        """Return the model's probability for each reply."""
        return Scores(self._model(turns.histories, turns.replies), {})
