"""Small networks for the tests of `webpte.verify`. Importing this imports torch."""

import torch
from torch import nn
from torch.nn import functional as F


class Block(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.up, self.down = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, x):
        normed = self.norm(x)
        q, k, v = (part(normed).unflatten(-1, (2, -1)).transpose(1, 2) for part in (self.query, self.key, self.value))
        x = x + F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return x + self.down(F.gelu(self.up(x)))


class Deep(nn.Module):
    """Over 100 ops. Each block has another hidden size, so that some of its shaders are its own."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Conv2d(3, 16, 3, padding=1)
        self.depthwise = nn.Conv2d(16, 16, 3, stride=2, padding=1, groups=16)
        self.blocks = nn.Sequential(*(Block(16, hidden) for hidden in (24, 32)))
        self.norm = nn.LayerNorm(16)
        self.head = nn.Linear(16, 12)

    def forward(self, image):
        x = self.blocks(self.depthwise(self.stem(image).relu()).flatten(2).transpose(1, 2).contiguous())
        running = x.cumsum(1)
        logits = self.head(self.norm(running))
        pooled = logits.mean(dim=(1, 2))
        return torch.tanh(logits) * logits.flip(1), pooled


def deep():
    return Deep(), (torch.randn(1, 3, 8, 8),)
