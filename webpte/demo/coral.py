"""The demo's built-in model. `python -m webpte.demo.coral` exports it to web/demo/coral.pte."""

import torch
import torch.nn.functional as F

import webpte

HEIGHT, WIDTH = 160, 256
STEPS = 8


class Coral(torch.nn.Module):
    """Gray-Scott reaction-diffusion. The state is how much food has been eaten, and the coral that grows by it."""

    cells: torch.Tensor
    spread: torch.Tensor
    relief: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        neighbours = torch.tensor([[1.0, 4, 1], [4, 0, 4], [1, 4, 1]]) / 20
        sobel = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])
        self.register_buffer("cells", torch.zeros(1, 2, HEIGHT, WIDTH))
        self.register_buffer("spread", torch.stack([neighbours * 0.8, neighbours * 0.4])[:, None])
        self.register_buffer("relief", torch.stack([(neighbours == 0).float(), sobel, sobel.T])[:, None])

    def forward(self, brush: torch.Tensor, rates: torch.Tensor, palette: torch.Tensor) -> torch.Tensor:
        """`brush` plants where it is positive and wipes where it is negative. Returns RGBA pixels."""
        cells = torch.where(brush < 0, 0.0, torch.maximum(self.cells, brush * 0.35))
        feed, kill = rates
        # A cell gives only to the neighbours that it has, so nothing leaks over the edge.
        kept = 1 - self.inflow(torch.ones_like(cells)) - torch.stack([feed, feed + kill])[:, None, None]
        for _ in range(STEPS):
            eaten, coral = cells[0]
            cells = self.inflow(cells) + kept * cells + (1 - eaten) * coral * coral
        self.cells.copy_(cells)
        return self.paint(cells[:, 1:], palette)

    def inflow(self, cells: torch.Tensor) -> torch.Tensor:
        return F.conv2d(cells, self.spread, padding=1, groups=2)

    def paint(self, coral: torch.Tensor, palette: torch.Tensor) -> torch.Tensor:
        relief = F.conv2d(coral, self.relief, padding=1)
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
