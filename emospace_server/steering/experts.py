"""The two routed LoRA experts of one linear layer (Eq. 13)."""

from torch import Tensor, nn

from emospace_server.steering.injector import EXPERT_COUNT

DEFAULT_RANK, ALPHA = 32, 8  # the paper's values


class RoutedExperts(nn.Module):
    """Both experts in one low-rank pair. Routing scales each expert's slice of the rank, in a single pass."""

    def __init__(self, in_features: int, out_features: int, rank: int = DEFAULT_RANK) -> None:
        """`rank` is that of each expert."""
        super().__init__()
        self.in_features, self.out_features, self.rank = in_features, out_features, rank
        self.down = nn.Linear(in_features, EXPERT_COUNT * rank, bias=False)
        self.up = nn.Linear(EXPERT_COUNT * rank, out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, hidden_states: Tensor, routes: Tensor) -> Tensor:
        """Return the residual [n, tokens, out_features].

        Args:
            hidden_states: The layer's input [n, tokens, in_features].
            routes: Expert weights [n, EXPERT_COUNT].
        """
        coefficients = ALPHA / self.rank * routes.repeat_interleave(self.rank, dim=1)[:, None]
        projected = self.down(hidden_states.to(self.down.weight.dtype))
        residual: Tensor = self.up(projected * coefficients.to(projected.dtype))
        return residual
