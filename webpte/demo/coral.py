"""The demo's built-in model. `python -m webpte.demo.coral` exports it to web/demo/coral.pte."""

import torch
import torch.nn.functional as F

import webpte

HEIGHT, WIDTH = 160, 256
STEPS = 8


def stencil(field: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
    return F.conv2d(F.pad(field, (1, 1, 1, 1), mode="replicate"), kernel)


class Coral(torch.nn.Module):
    """Gray-Scott reaction-diffusion: one chemical grows by eating another, and both spread."""

    cells: torch.Tensor
    spread: torch.Tensor
    slope: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        laplacian = torch.tensor([[1.0, 4, 1], [4, -20, 4], [1, 4, 1]]) / 20
        sobel = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])
        self.register_buffer("cells", torch.zeros(2, 1, HEIGHT, WIDTH))
        self.register_buffer("spread", laplacian[None, None])
        self.register_buffer("slope", torch.stack([sobel, sobel.T])[:, None])

    def forward(self, brush: torch.Tensor, rates: torch.Tensor, palette: torch.Tensor) -> torch.Tensor:
        """`brush` plants where it is positive and wipes where it is negative. Returns RGBA pixels."""
        feed, kill = rates[0], rates[1]
        eaten = torch.where(brush < 0, 0.0, torch.maximum(self.cells[:1], brush * 0.5))
        coral = torch.where(brush < 0, 0.0, torch.maximum(self.cells[1:], brush * 0.3))
        for _ in range(STEPS):
            growth = (1 - eaten) * coral * coral
            eaten = eaten + stencil(eaten, self.spread) * 0.8 + growth - feed * eaten
            coral = coral + stencil(coral, self.spread) * 0.4 + growth - (feed + kill) * coral
        self.cells.copy_(torch.cat([eaten, coral]))
        return self.paint(coral, palette)

    def paint(self, coral: torch.Tensor, palette: torch.Tensor) -> torch.Tensor:
        relief = torch.cat([coral, stencil(coral, self.slope)], 1)
        height, dx, dy = F.interpolate(relief, scale_factor=3, mode="bilinear")[0, ..., None]
        light = (0.9 * dx + 1.1 * dy + 0.75) * torch.rsqrt(1 + 4 * (dx * dx + dy * dy))
        water, left, right = palette
        across = torch.linspace(0, 1, 3 * WIDTH)[:, None]
        skin = (left + (right - left) * across) * (0.25 + light) * (0.45 + 1.8 * height)
        shine = (light * 1.04).clamp(0, 1) ** 24 * 0.45
        cover = torch.sigmoid((height - 0.17) * 70)
        colour = (water + height * 0.9 * right) * (1 - cover) + (skin + shine) * cover
        alpha = torch.tensor([0.0, 0, 0, 1])
        return (torch.maximum(colour, alpha).clamp(0, 1) * 255).to(torch.uint8)


def example_inputs() -> tuple[torch.Tensor, ...]:
    return torch.zeros(HEIGHT, WIDTH), torch.tensor([0.0545, 0.062]), torch.zeros(3, 4)


if __name__ == "__main__":
    webpte.export(Coral(), example_inputs()).save("web/demo/coral.pte")
