"""Train the model that finds the melody of an arrangement, and write it into the package.

    python -m tools.train_melody [FOLDER]

FOLDER holds MIDI arrangements in `full/` and, under the same names, their melodies in `melody/`.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from bench.common import DATA
from bench.melody_model import arrangements, train
from gemdb.music.finding.model import MODEL_FILE

CREDIT = "Trained on POP909 (Wang et al. 2020, MIT licence) and MIDI files from hobbyists' pages."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DATA / "arrangements")
    model = train(arrangements(parser.parse_args().folder))
    rounded = np.vectorize(lambda weight: float(f"{weight:.4g}"))
    stored = {
        name: {layer: rounded(values).tolist() for layer, values in network._asdict().items()}
        for name, network in model._asdict().items()
    }
    MODEL_FILE.write_text(json.dumps({"credit": CREDIT, **stored}, separators=(",", ":")) + "\n")
    print(f"wrote {MODEL_FILE}")


if __name__ == "__main__":
    main()
