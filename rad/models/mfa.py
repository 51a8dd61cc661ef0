"""Multi-fusion attentive pooling (MFA): L × T × F short features to one vector of 4F."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rad.models.kernels import Dense
from rad.models.pooling import AttentivePool


class MFA(nn.Module):
    mean_LF: Tensor
    scale_LF: Tensor

    def __init__(self, layers: int, width: int, attention_width: int) -> None:
        super().__init__()
        self.register_buffer("mean_LF", torch.zeros(layers, width))
        self.register_buffer("scale_LF", torch.ones(layers, width))
        self.over_time = nn.ModuleList(AttentivePool(width, attention_width) for _ in range(layers))
        self.mix = Dense(2 * width, 2 * width)
        self.over_layers = AttentivePool(2 * width, attention_width)

    def standardise_to(self, short_BLTF: Tensor) -> None:
        """Give every feature zero mean and unit variance, as measured on these segments."""
        deviation_LF, mean_LF = torch.std_mean(short_BLTF.float(), dim=(0, 2))
        self.mean_LF.copy_(mean_LF)
        self.scale_LF.copy_(1 / (deviation_LF + 1e-3))

    def summarise(self, by_layer_UTF: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
        """Each layer's segments in turn, to 2F each. They are independent, so can be shared."""
        pooled = [
            pool(self._standardised(layer, short_UTF, dtype), dtype=dtype)
            for layer, (pool, short_UTF) in enumerate(
                zip(self.over_time, by_layer_UTF, strict=True)
            )
        ]
        return self.mix(torch.cat(pooled).to(dtype)).float()

    def _standardised(self, layer: int, short_UTF: Tensor, dtype: torch.dtype) -> Tensor:
        # bf16 has too few digits to subtract a large mean in; fp16, the stored type, has enough.
        exact = torch.float32 if dtype == torch.float32 else short_UTF.dtype
        centred_UTF = short_UTF.to(exact) - self.mean_LF[layer].to(exact)
        return centred_UTF.to(dtype).mul_(self.scale_LF[layer].to(dtype))

    def forward(self, short_BLTF: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        summaries_LBD = self.summarise(short_BLTF.unbind(1), dtype).unflatten(
            0, (-1, len(short_BLTF))
        )
        return self.over_layers(summaries_LBD.transpose(0, 1), dtype=dtype)
