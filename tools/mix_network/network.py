"""The melody network in PyTorch, and its export to ONNX."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gemdb.audio.spectrogram import BINS, BINS_A_SEMITONE, BINS_BELOW, PITCHES, SEMITONES

# The multiples of a pitch that are shown to the network as its channels: of the magnitude, and of
# the distance from the centre. Those that are no harmonics tell a pitch from its octaves.
HARMONICS = (1 / 3, 1 / 2, 1, 3 / 2, 2, 5 / 2, 3, 4, 5, 6, 7, 8)
STEREO_HARMONICS = (1, 2, 3, 4)
FINE, WIDE = 16, 32  # Channels at three bins a semitone, and at one.
POOL = 4  # Frames that the slow layers take as one.


class SlowBlock(nn.Module):
    """A step of context: over time, from the strongest pitch, and from every other pitch."""

    def __init__(self, dilation: int):
        super().__init__()
        self.local = nn.Conv2d(WIDE, WIDE, 3, padding=(dilation, 1), dilation=(dilation, 1))
        self.strongest = nn.Conv2d(WIDE, WIDE, 1)
        self.out = nn.Conv2d(WIDE, WIDE, 1)
        nn.init.zeros_(self.out.bias)
        # One weight for each interval, so that what is learnt holds in every key.
        self.intervals = nn.Parameter(0.03 * torch.randn(2 * SEMITONES - 1))
        steps = torch.arange(SEMITONES)
        self.register_buffer("interval_of", steps[:, None] - steps + SEMITONES - 1, False)

    def forward(self, x: Tensor) -> Tensor:
        y = functional.relu_(self.local(x) + self.strongest(_strongest(x)))
        rows = y.permute(0, 2, 3, 1)
        weights = self.intervals.to(y.dtype)[self.interval_of] + torch.eye(SEMITONES, dtype=y.dtype)
        flat = rows.flatten(0, 1)
        across = torch.bmm(weights.expand(flat.shape[0], -1, -1), flat).view(rows.shape)
        return x + self.out(across.permute(0, 3, 1, 2))


class MixNetwork(nn.Module):
    """From `network_input`, of shape (batch, 2, frames, BINS), to three maps over time and pitch.

    The frames must be a multiple of `POOL`. Every layer treats all pitches alike, but for one bias.
    """

    def __init__(self):
        super().__init__()
        self.fine = nn.Conv2d(len(HARMONICS) + len(STEREO_HARMONICS), FINE, 3, padding=1)
        self.narrow = nn.Conv2d(FINE, WIDE, (1, BINS_A_SEMITONE), (1, BINS_A_SEMITONE))
        self.before = nn.Conv2d(WIDE, WIDE, 3, padding=1)
        self.slow_down = nn.Conv2d(WIDE, WIDE, (POOL, 1), (POOL, 1))
        self.register = nn.Parameter(torch.zeros(1, WIDE, 1, SEMITONES))
        self.slow = nn.Sequential(*(SlowBlock(dilation) for dilation in (1, 2, 4, 8, 1)))
        self.after = nn.Conv2d(WIDE, WIDE, 3, padding=1)
        self.maps = nn.Conv2d(WIDE, 2 * BINS_A_SEMITONE + 1, 1)
        self.rests = nn.Sequential(
            nn.Conv2d(WIDE, WIDE, (5, 1), padding=(2, 0)), nn.ReLU(), nn.Conv2d(WIDE, 3, 1)
        )

    def forward(self, spectrogram: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits of the pitch, of onsets and of speech.

        The first have the shape (batch, 2, frames, PITCHES + 1), for the voice and for the lead,
        and their last column is for no pitch. The second have the shape
        (batch, frames, SEMITONES), and the third (batch, frames).
        """
        x = functional.relu_(self.narrow(functional.relu_(self.fine(_harmonics(spectrogram)))))
        x = x + functional.relu_(self.before(x))
        slow = self.slow(self.slow_down(x) + self.register.to(x.dtype))
        x = x + functional.interpolate(slow, scale_factor=(POOL, 1))
        x = x + functional.relu_(self.after(x))
        voice, lead, onsets = self.maps(x).permute(0, 2, 3, 1).split([3, 3, 1], 3)
        pitch = torch.stack([voice.flatten(2), lead.flatten(2)], 1)
        rests, speech = self.rests(_strongest(x)).split([2, 1], 1)
        return torch.cat([pitch, rests], 3), onsets[..., 0], speech[:, 0, :, 0]


def _strongest(x: Tensor) -> Tensor:
    """The greatest value over all pitches. Pooling keeps the memory layout, unlike `amax`."""
    return functional.max_pool2d(x, (1, SEMITONES))


def _harmonics(spectrogram: Tensor) -> Tensor:
    padded = functional.pad(spectrogram, (0, PITCHES))
    copies = []
    for row, multiples in enumerate((HARMONICS, STEREO_HARMONICS)):
        for multiple in multiples:
            first = BINS_BELOW + round(12 * BINS_A_SEMITONE * np.log2(multiple))
            copies.append(padded[:, row, :, first : first + PITCHES])
    return torch.stack(copies, 1).contiguous(memory_format=torch.channels_last)


class _Shipped(nn.Module):
    """The network with probabilities for its results."""

    def __init__(self, network: MixNetwork):
        super().__init__()
        self.network = network

    def forward(self, spectrogram: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pitch, onsets, speech = self.network(spectrogram)
        return pitch[0].softmax(2), onsets[0].sigmoid(), speech[0].sigmoid()


def export(network: MixNetwork, path: Path) -> None:
    """Write `network` as ONNX, for one spectrogram of any length."""
    torch.onnx.export(
        _Shipped(network).eval(),
        (torch.zeros(1, 2, 16 * POOL, BINS),),
        path,
        input_names=["spectrogram"],
        output_names=["pitch", "onsets", "speech"],
        dynamic_axes={"spectrogram": {2: "frames"}},
        opset_version=17,
        dynamo=False,
    )
