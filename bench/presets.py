"""The four presets on both benchmarks, from the audio."""

import gemdb
from bench.common import heading, parser, row
from bench.hum_data import NAMES, catalogue, tuning_split
from gemdb.matching.files import PRESETS

MOST_HUMS = 320  # Of a corpus, unless --full.
QUICK_HUMS = 20


def main() -> None:
    options = parser(__doc__).parse_args()
    heading("benchmark", "hums", "preset", "MRR", "top 1", "top 5", "top 10")
    for corpus, name in NAMES.items():
        _, unseen = tuning_split(corpus)
        most = len(unseen) if options.full else QUICK_HUMS if options.quick else MOST_HUMS
        sample = unseen[:: -(-len(unseen) // most)]
        with catalogue([corpus]) as database:
            for preset in PRESETS:
                result = gemdb.evaluate(database, sample, pipeline=preset)
                row(name, len(sample), preset, result.mrr, *map(result.top, (1, 5, 10)))


if __name__ == "__main__":
    main()
