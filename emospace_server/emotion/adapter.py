"""Low-rank adaptation of the sentence encoder, which was pretrained to separate topics, not emotions."""

from torch import Tensor, nn

from emospace_server.emotion.encoders import TextEncoder

RANK = 24  # about 1M parameters on MiniLM


class LowRankLinear(nn.Module):
    """A linear map factored through `rank` dimensions. With `zero_init`, its initial output is 0."""

    def __init__(self, in_features: int, out_features: int, rank: int, *, zero_init: bool = False) -> None:
        super().__init__()
        self.down = nn.Linear(in_features, rank, bias=False)
        self.up = nn.Linear(rank, out_features, bias=False)
        if zero_init:
            nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.up.forward(self.down(x))

    def add_residual(self, _layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        """Forward hook that adds this map of the layer's input to the layer's output."""
        return output + self.forward(inputs[0])


def attach_adapters(encoder: TextEncoder) -> nn.ModuleList:
    """Hook a zero-initialized adapter onto each linear layer of `encoder`; return the adapters."""
    adapters = nn.ModuleList()
    for layer in _list_linear_layers(encoder):
        adapter = LowRankLinear(layer.in_features, layer.out_features, RANK, zero_init=True)
        layer.register_forward_hook(adapter.add_residual)
        adapters.append(adapter)
    return adapters


def load_merged_encoder(name: str, adapters: nn.ModuleList, device: str) -> TextEncoder:
    """Load the encoder `name` on `device`, with `adapters` added to its weights, for inference only."""
    encoder = TextEncoder(name)
    for layer, adapter in zip(_list_linear_layers(encoder), adapters, strict=True):
        assert isinstance(adapter, LowRankLinear)
        # Not in place: every MiniLM instance maps the same memory.
        layer.weight.data = layer.weight + adapter.up.weight @ adapter.down.weight
    encoder.model.to(device)
    return encoder


def _list_linear_layers(encoder: TextEncoder) -> list[nn.Linear]:
    return [layer for layer in encoder.model.encoder.modules() if isinstance(layer, nn.Linear)]
