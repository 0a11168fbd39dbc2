"""Training the responder itself: episodes as tokens, collected concurrently, and GRPO on them."""
