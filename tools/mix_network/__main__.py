"""Train the network that finds the melody in a full mix, and write it into the package.

It needs PyTorch, onnx, FluidSynth, the sound fonts and the corpora: see docs/contributing.md.
"""

import argparse
import copy
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gemdb.audio import spectrogram
from gemdb.audio.spectrogram import BINS_A_SEMITONE, PITCHES, pitch_of_bin
from tools.mix_network.material import Material, load_material
from tools.mix_network.mixing import example
from tools.mix_network.network import MixNetwork, export

SHIPPED = Path(spectrogram.__file__).with_name("melody.onnx")
BATCH = 6
POOL_SIZE, FRESH = 1200, 2  # Mixes cost time to make, so each is learnt from about three times.
MUON_RATE, ADAM_RATE = 0.006, 0.003
AVERAGING = 0.995  # The weights that are shipped are a moving average over the last steps.
LABEL_SPREAD = 0.2  # Semitones: the deviation of the bell around a labelled pitch.
REPORT_STEPS = 500
# Half precision is faster where the processor has instructions for it, and far slower elsewhere.
HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Muon(torch.optim.Optimizer):
    """Momentum whose steps are made orthogonal. It needs fewer of them than Adam."""

    def __init__(self, weights: list[Tensor]):
        super().__init__(weights, {"lr": MUON_RATE})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            step = weight.grad.lerp(momentum.lerp_(weight.grad, 0.07), 0.93).flatten(1)
            step = step / (step.norm() + 1e-9)
            for _ in range(5):  # Newton and Schulz's iteration takes each singular value near 1.
                square = step @ step.T
                step = 3.4445 * step + (-4.775 * square + 2.0315 * square @ square) @ step
            weight.mul_(1 - 0.02 * group["lr"]).sub_(step.view(weight.shape), alpha=group["lr"])


class Batches:
    """Batches drawn from a pool of mixes, whose oldest are replaced at each draw."""

    def __init__(self, material: Material, seed: int):
        self.material, self.random = material, np.random.default_rng(seed)
        self.pool = [example(material, self.random) for _ in range(20 * BATCH)]

    def draw(self) -> list[Tensor]:
        old = [self.pool[at] for at in self.random.integers(len(self.pool), size=BATCH - FRESH)]
        fresh = [example(self.material, self.random) for _ in range(FRESH)]
        self.pool = (self.pool + fresh)[-POOL_SIZE:]
        columns = zip(*old, *fresh, strict=True)
        return [torch.from_numpy(np.stack(column)).float() for column in columns]


def losses(network: MixNetwork, batch: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The loss, and the shares of the voice's and of instruments' pitches that were found."""
    heard, voice, lead, onset, spoken = batch
    with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16):
        logits = network(heard.bfloat16() if HAS_BFLOAT16 else heard)
    pitch_logits, onset_logits, speech_logits = map(Tensor.float, logits)
    labels = torch.stack([voice, lead], 1)
    pitches = pitch_of_bin(torch.arange(PITCHES))
    pitched = (labels > pitches[0]) & (labels < pitches[-1])
    distance = (labels[..., None] - pitches).abs().clamp(max=2)
    bell = (-0.5 * (distance / LABEL_SPREAD) ** 2).softmax(3) * pitched[..., None]
    logs = pitch_logits.log_softmax(3)
    # A missed note costs a search more than a false one, so rests count for less.
    loss = -((bell * logs[..., :-1]).sum(3) + 0.6 * (labels == 0) * logs[..., -1]).mean()
    semitone = bell[:, 1].argmax(2, keepdim=True) // BINS_A_SEMITONE
    at_pitch = onset_logits.gather(2, semitone)[..., 0]
    loss += functional.binary_cross_entropy_with_logits(at_pitch, onset, pitched[:, 1].float())
    loss += 0.5 * functional.binary_cross_entropy_with_logits(speech_logits, spoken)
    right = ((pitches[logs[..., :-1].argmax(3)] - labels).abs() < 0.7) & pitched
    played = voice <= 0
    counts = [right[:, 0], pitched[:, 0], right[:, 1] & played, pitched[:, 1] & played]
    return loss, torch.stack([count.sum() for count in counts])


def train(folder: Path, steps: int, out: Path) -> None:
    """Train up to step number `steps`, going on from the checkpoint in `folder` if there is one."""
    torch.manual_seed(0)
    network = MixNetwork().to(memory_format=torch.channels_last)
    average = copy.deepcopy(network)
    hidden = {
        weight: None
        for name, weight in network.named_parameters()
        if weight.ndim > 2 and not name.startswith(("register", "maps", "rests.2"))
    }
    others = [weight for weight in network.parameters() if weight not in hidden]
    optimizers = Muon(list(hidden)), torch.optim.Adam(others, ADAM_RATE, (0.9, 0.99), fused=True)
    parts, done, checkpoint = (network, average, *optimizers), 0, folder / "checkpoint.pt"
    if checkpoint.exists():
        done, *states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    batches = Batches(load_material(folder), seed=done)
    total, counts = 0.0, torch.zeros(4)
    for step in range(done + 1, steps + 1):
        pace = min(step / 100, 1, 0.02 + 2.5 * (1 - step / steps))  # Warm up, hold, and come down.
        loss, counted = losses(network, batches.draw())
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimizer, rate in zip(optimizers, (MUON_RATE, ADAM_RATE), strict=True):
            optimizer.param_groups[0]["lr"] = rate * pace
            optimizer.step()
        for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
            mean.data.lerp_(weight.data, 1 - AVERAGING)
        total, counts = total + loss.item(), counts + counted
        if step % REPORT_STEPS == 0 or step == steps:
            print(
                f"step {step}, {time.process_time():.0f} s: loss {total / REPORT_STEPS:.3f}, "
                f"voice {counts[0] / counts[1]:.1%}, instruments {counts[2] / counts[3]:.1%}",
                flush=True,
            )
            total, counts = 0.0, torch.zeros(4)
            torch.save([step, *(part.state_dict() for part in parts)], checkpoint)
            export(average, out)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--steps", type=int, default=16_000, help="batches to learn from")
    folder = Path(tempfile.gettempdir()) / "gemdb-mix-network"
    options.add_argument("--folder", type=Path, default=folder, help="for material and checkpoints")
    options.add_argument("--out", type=Path, default=SHIPPED, help="the ONNX file to write")
    args = options.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    train(args.folder, args.steps, args.out)


if __name__ == "__main__":
    main()
