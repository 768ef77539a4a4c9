"""Whisper's feature extractor as a module, so that it runs on the GPU with the encoder."""

from typing import Any

import torch
import torch.nn.functional as F


class LogMel(torch.nn.Module):
    """From [1, samples] to [1, bands, frames]. The Fourier transform is a convolution, as ExecuTorch has no other."""

    waves: torch.Tensor
    bands: torch.Tensor

    def __init__(self, extractor: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.samples, self.hop, self.dtype = extractor.n_samples, extractor.hop_length, dtype
        size = extractor.n_fft
        spectra = torch.fft.rfft(torch.hann_window(size, dtype=torch.float64).diag(), dim=0)
        self.register_buffer("waves", torch.cat([spectra.real, spectra.imag]).float()[:, None].contiguous())
        self.register_buffer("bands", torch.from_numpy(extractor.mel_filters).T.float().contiguous())

    def forward(self, audio: torch.Tensor) -> torch.Tensor:
        reach = self.waves.shape[-1] // 2
        padded = F.pad(audio[:, None], (reach, reach), mode="reflect")[..., :-1]
        real, imaginary = F.conv1d(padded, self.waves, stride=self.hop).transpose(1, 2).chunk(2, -1)
        levels = F.linear(real * real + imaginary * imaginary, self.bands).clamp(min=1e-10).log10()
        return ((levels.maximum(levels.amax((1, 2), keepdim=True) - 8) + 4) / 4).transpose(1, 2).to(self.dtype)
