"""Tables -> figures with intervals."""


class EvaluationError(ValueError):
    """A table cannot be evaluated as it is; the message says where and why."""
