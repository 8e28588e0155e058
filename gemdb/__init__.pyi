# The public names. `__init__.py` reads this list, and so do type checkers.
# ruff: noqa: I001

from . import cluster as cluster, starter as starter
from .audio.decode import Audio as Audio
from .audio.pitch import PitchTrack as PitchTrack
from .songs.adding import validate_source as validate_source
from .songs.hums import KeptHums as KeptHums, LabelChange as LabelChange
from .songs.catalogue import Listing as Listing
from .songs.segments import Phrase as Phrase, Phrases as Phrases, Segment as Segment
from .songs.sources import Skipped as Skipped, parse_songs as parse_songs
from .songs.database import Database as Database, SongDatabase as SongDatabase, open as open
from .series.distances import ldtw as ldtw, ldtw_matrix as ldtw_matrix, warping_path as warping_path
from .cluster.manifest import (
    database_kind as database_kind,
    is_sharded as is_sharded,
    is_vacant as is_vacant,
)
from .errors import (
    BusyError as BusyError,
    ClosedError as ClosedError,
    DamageError as DamageError,
    Error as Error,
    FormatError as FormatError,
    InputError as InputError,
    MissingExtraError as MissingExtraError,
    NotFoundError as NotFoundError,
    ShardError as ShardError,
    StorageError as StorageError,
)
from .index.results import Neighbours as Neighbours
from .index.results import Stage as Stage, Stats as Stats
from .lab.analysis import Analysis as Analysis, analyze as analyze
from .lab.evaluation import Evaluation as Evaluation, evaluate as evaluate
from .lab.reports.explanation import Explanation as Explanation, explain as explain
from .lab.reports.inspection import Inspection as Inspection, inspect as inspect
from .lab.reports.queries import read_hums as read_hums
from .lab.reports.sweeps import Sweep as Sweep, sweep as sweep
from .lab.evaluation import Scale as Scale, bootstrap as bootstrap
from .lab.training import (
    CrossValidation as CrossValidation,
    cross_validate as cross_validate,
    train as train,
)
from .matching.collection import Collection as Collection, SeriesMatch as SeriesMatch
from .matching.files import load_pipeline as load_pipeline, parse_pipeline as parse_pipeline
from .matching.pipeline import Pipeline as Pipeline
from .matching.vocabulary import (
    comparison as comparison,
    measure as measure,
    pipeline_names as pipeline_names,
    transform as transform,
)
from .music.melody import Melody as Melody, Song as Song
from .series.recordings.places import Places as Places
from .series.recordings.recordings import Recordings as Recordings
from .songs.report import AddReport as AddReport, SyncReport as SyncReport
from .songs.search.matches import Match as Match, Matches as Matches
from .series.database import (
    BaseSeriesDatabase as BaseSeriesDatabase,
    SeriesDatabase as SeriesDatabase,
    open_series as open_series,
)
from .storage.handle import CheckReport as CheckReport, Compaction as Compaction, Problem as Problem

__version__: str
