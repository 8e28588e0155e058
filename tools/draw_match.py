"""Draw the match of docs/series.md, in a recording from aeon: python -m tools.draw_match"""

import argparse

import numpy as np

from bench import research_peers
from bench.series_data import series_database
from gemdb.lab import charts
from gemdb.series.files import read_recordings
from tools.draw_images import IMAGES

FILE = "KDD-TSAD_135/135_UCR_Anomaly_InternalBleeding16_TEST.csv"
START, LENGTH, RADIUS, PLACES = 1000, 180, 12, 3
LIFT = 3.0  # Deviations between the two series, so that the path's links show.


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    research_peers.add_option(options)
    file = research_peers.aeon_data(options.parse_args().peers) / FILE
    samples = read_recordings(file, columns=["value"]).rows[0]
    query = samples[START : START + LENGTH]
    with series_database(length=LENGTH, radius=RADIUS) as db:
        db.recordings.add("pulse", samples)
        places = db.recordings.knn(query, PLACES, exclude=("pulse", START, START + LENGTH))
        path = db.recordings.warping_path(query, "pulse", places.offsets[0])
    chart, (whole, close) = charts.figure(5, rows=2)
    whole.plot(samples, color=charts.GREY, linewidth=0.6)
    marks = [(START, "query", charts.VERMILION)]
    marks += [(offset, f"#{rank}", charts.BLUE) for rank, offset in enumerate(places.offsets, 1)]
    for offset, text, colour in marks:
        span = np.arange(offset, offset + LENGTH)
        whole.plot(span, samples[span], color=colour)
        whole.text(span.mean(), samples.max() + 1, text, color=colour, ha="center")
    whole.set(xlabel="sample", ylabel="as recorded", xlim=(0, len(samples)))
    best = samples[places.offsets[0] :][:LENGTH]
    upper, lower = ((each - each.mean()) / each.std() for each in (query, best))
    links = path[::3].T
    close.plot(links, [upper[links[0]] + LIFT, lower[links[1]]], color=charts.PALE, linewidth=0.8)
    close.plot(upper + LIFT, color=charts.VERMILION, label="query")
    label = f"#1: offset {places.offsets[0]:,}, distance {places.distances[0]:.2f}"
    close.plot(lower, color=charts.BLUE, label=label)
    close.set(xlabel="sample of the window", ylabel="z-normalised", yticks=[])
    close.legend(frameon=False)
    charts.save(chart, IMAGES / "recording.png")


if __name__ == "__main__":
    main()
