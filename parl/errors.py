class UserError(ValueError):
    """A mistake that the user can mend; the message names the cause and the remedy."""
