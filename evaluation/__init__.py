"""Tables -> figures with intervals."""
