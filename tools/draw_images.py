"""Draw the charts of docs/inspecting.md from real reports: python -m tools.draw_images"""

from pathlib import Path

import gemdb
from bench.hum_data import catalogue, recordings
from bench.series_data import series_database, walks
from gemdb.lab import charts

IMAGES = Path(__file__).parents[1] / "docs" / "images"
HUMS, SERIES = 40, 100_000


def main() -> None:
    hums = recordings("mir")
    hums = hums[:: len(hums) // HUMS][:HUMS]
    with catalogue(["mir"]) as songs:
        inspection = gemdb.inspect(songs, [hum.track for hum in hums])
        explanation = gemdb.explain(songs, hums[0].track)
    with series_database(walks(SERIES, 0).rows) as db:
        sweep = gemdb.sweep(db)
    charts.save(inspection.charts()["funnel of search"], IMAGES / "funnel.png")
    charts.save(explanation.charts()["first song"], IMAGES / "alignment.png")
    charts.save(sweep.charts()["sweep"], IMAGES / "sweep.png")


if __name__ == "__main__":
    main()
