"""SAC that learns from siblings: several prompts tried at one state.

Most of a reward's variance comes from the context, which siblings share. So the critic is Q = V + A, and A is fitted
only to the differences between siblings.
"""

from collections.abc import Sequence

import torch
from stable_baselines3.common.utils import polyak_update
from stable_baselines3.sac.policies import SACPolicy

from parl.learners.buffers import SiblingBuffer, SiblingSamples
from parl.learners.learner import Problem
from parl.learners.sac.critic import PromptCritic
from parl.learners.sac.stock import StockSAC
from parl.runs.settings import LearnerSettings
from parl.simulation.batch import SiblingGroup

# Each stored state is replayed hundreds of times, and without this and `critic_noise` the critic learns its noise.
CRITIC_WEIGHT_DECAY = 3.0


class BranchingSAC(StockSAC):
    """SB3's actor and entropy coefficient, with a `PromptCritic` and a buffer of whole groups."""

    critic: PromptCritic  # type: ignore[assignment]
    critic_target: PromptCritic  # type: ignore[assignment]

    def __init__(self, settings: LearnerSettings, problem: Problem) -> None:
        looks_ahead = settings.gamma > 0
        critics = 2 if looks_ahead else 1  # the second is there to curb bootstrapping

        class Networks(SACPolicy):
            def make_critic(self, features_extractor: object = None) -> PromptCritic:  # type: ignore[override]
                return PromptCritic(problem.observation_size, problem.space, [settings.hidden] * 2, critics)

        buffer = {"branches": problem.branches, "lookahead": looks_ahead}
        super().__init__(settings, problem, Networks, replay_buffer_class=SiblingBuffer, replay_buffer_kwargs=buffer)
        parameters = [
            {"params": self.critic.advantages.parameters(), "weight_decay": CRITIC_WEIGHT_DECAY},
            {"params": self.critic.values.parameters(), "weight_decay": 0.0},
        ]
        self._critic_optimizer = torch.optim.AdamW(parameters, settings.q_lr, fused=True)

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        """Take SB3's gradient steps, with the critic's loss taken over whole groups."""
        self._update_learning_rate()
        for _ in range(gradient_steps):
            samples: SiblingSamples = self.replay_buffer.sample(batch_size)
            actions, log_prob = self.actor.action_log_prob(samples.observations)
            alpha = self._entropy_coefficient(log_prob)

            critic_loss = self._critic_loss(samples, alpha)
            _descend(self._critic_optimizer, critic_loss)

            with torch.no_grad():
                by_prompt = self.critic.advantage(samples.observations).mean(0)  # V does not depend on the action
            advantage = self.critic.at(by_prompt, actions)
            actor_loss = (alpha * log_prob - advantage + self.critic.pull(by_prompt, actions)).mean()
            _descend(self.actor.optimizer, actor_loss)
            if self.gamma:
                polyak_update(self.critic.parameters(), self.critic_target.parameters(), self.tau)

        self._n_updates += gradient_steps
        for name, value in {"critic_loss": critic_loss, "actor_loss": actor_loss, "ent_coef": alpha}.items():
            self.logger.record(f"train/{name}", value.item())

    def _store(self, groups: Sequence[SiblingGroup]) -> None:
        for group in groups:
            self.replay_buffer.add(group)

    def _optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return super()._optimizers() | {"critic": self._critic_optimizer}

    def _entropy_coefficient(self, log_prob: torch.Tensor) -> torch.Tensor:
        """Return alpha, after a step towards the target entropy if it is tuned."""
        if self.log_ent_coef is None or self.ent_coef_optimizer is None:
            return self.ent_coef_tensor
        shortfall = log_prob.detach() + float(self.target_entropy)
        _descend(self.ent_coef_optimizer, -(self.log_ent_coef * shortfall).mean())
        return self.log_ent_coef.detach().exp()

    def _critic_loss(self, samples: SiblingSamples, alpha: torch.Tensor) -> torch.Tensor:
        targets = samples.rewards
        if self.gamma:
            targets = targets + ~samples.terminal * self._future(samples.next_observations, alpha)
        noisy = samples.observations + self.settings.critic_noise * torch.randn_like(samples.observations)
        predicted = (self.critic.advantage(noisy)[:, :, None] * self.critic.terms(samples.actions)).sum(-1)
        errors = predicted - targets  # critics x states x siblings

        # Centring the errors, not only the targets, keeps A unbiased whichever siblings were drawn.
        shared = errors.mean(2, keepdim=True)
        advantage_loss = (errors - shared).square().mean()
        if not self.gamma:
            return advantage_loss
        value_loss = (self.critic.value(samples.observations) + shared.detach()).square().mean()
        return advantage_loss + value_loss

    @torch.no_grad()
    def _future(self, next_observations: torch.Tensor, alpha: torch.Tensor) -> torch.Tensor:
        """Return the discounted soft value of each sibling's next state."""
        critic = self.critic_target
        states = next_observations.flatten(0, 1)
        actions, log_prob = self.actor.action_log_prob(states)
        by_critic = critic.value(states)[..., 0] + critic.at(critic.advantage(states), actions)
        soft_values = by_critic.min(0).values - alpha * log_prob
        return self.gamma * soft_values.view(next_observations.shape[:2])


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
