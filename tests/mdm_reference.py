"""MDM in PyTorch under its checkpoints' names, and its sampler. Nothing is shared with mpxjax."""

import math

import numpy as np
import torch
from torch import nn


class Mdm(nn.Module):
    def __init__(self, width=512, blocks=8, feed_forward=1024):
        super().__init__()
        angles = torch.arange(5000.0)[:, None] / 10_000 ** (torch.arange(width) // 2 * 2 / width)
        table = torch.where(torch.arange(width) % 2 == 0, angles.sin(), angles.cos())
        self.sequence_pos_encoder = nn.Module()
        self.sequence_pos_encoder.register_buffer("pe", table[:, None])
        time = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
        self.embed_timestep = nn.ModuleDict(
            {"sequence_pos_encoder": self.sequence_pos_encoder, "time_embed": time}
        )
        self.embed_text = nn.Linear(512, width)
        self.input_process = nn.ModuleDict({"poseEmbedding": nn.Linear(263, width)})
        block = nn.TransformerEncoderLayer(width, 4, feed_forward, activation="gelu")
        self.seqTransEncoder = nn.TransformerEncoder(block, blocks, enable_nested_tensor=False)
        self.output_process = nn.ModuleDict({"poseFinal": nn.Linear(width, 263)})

    @torch.no_grad()
    def forward(self, noisy, steps, text):
        """NumPy in and out, with motions as (clip, frame, 263). It masks no frame."""
        noisy, steps, text = map(torch.tensor, (noisy, steps, text))
        table = self.sequence_pos_encoder.pe
        first = self.embed_timestep.time_embed(table[steps, 0]) + self.embed_text(text)
        tokens = torch.cat([first[None], self.input_process.poseEmbedding(noisy.transpose(0, 1))])
        tokens = self.seqTransEncoder(tokens + table[: len(tokens)])
        return self.output_process.poseFinal(tokens[1:]).transpose(0, 1).numpy()


@torch.no_grad()
def randomised(module):
    """As made, blocks are copies, norms the identity and biases zero, which would hide mix-ups."""
    generator = torch.Generator().manual_seed(0)
    for name, values in module.named_parameters():
        is_scale = "norm" in name and name.endswith("weight")
        spread = values.shape[1] ** -0.5 if values.ndim == 2 else 0.1
        values.normal_(float(is_scale), spread, generator=generator)
    return module.eval()


def sample(denoise, noise, steps=50):
    """In float64, by Bayes' rule for Gaussians. `noise(steps)` is the start."""

    def level(step):
        return math.cos((step / steps + 0.008) / 1.008 * math.pi / 2) ** 2

    alphas = [max(level(step + 1) / level(step), 0.001) for step in range(steps)]
    noisy = np.float64(noise(steps))
    for step in range(steps - 1, 0, -1):
        alpha, before = alphas[step], math.prod(alphas[:step])
        variance = 1 / (alpha / (1 - alpha) + 1 / (1 - before))
        pull = alpha**0.5 / (1 - alpha) * noisy + before**0.5 / (1 - before) * denoise(noisy, step)
        noisy = variance * pull + variance**0.5 * np.float64(noise(step))
    return denoise(noisy, 0)
