"""Training a policy with SB3's SAC."""
