"""What `parl evaluate` measures: a policy against its baselines, a reward against people, a responder's obedience."""
