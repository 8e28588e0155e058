"""Open a sharded database, or make one."""

from collections.abc import Callable
from contextlib import closing
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gemdb.cluster.manifest import Manifest, ShardLayout, is_sharded, is_vacant
from gemdb.common.threads import cores
from gemdb.errors import FormatError, InputError, StorageError, require
from gemdb.songs.records import SongTables
from gemdb.storage import Store
from gemdb.storage import folder as files
from gemdb.storage.store import Location, folder_of

if TYPE_CHECKING:
    from distributed import Client

    from gemdb.cluster.disks import Shard
    from gemdb.cluster.series import ShardedSeriesDatabase
    from gemdb.cluster.songs import ShardedDatabase

WAIT_SECONDS = 10.0  # Dask restarts a worker that has died in about 3.
OPENERS = {"songs": "gemdb.cluster.open", "series": "gemdb.cluster.open_series"}


def open(
    path: Location,
    *,
    shards: int | None = None,
    client: "Client | str | None" = None,
    readonly: bool = False,
    wait: float = WAIT_SECONDS,
) -> "ShardedDatabase":
    """Open the sharded database of songs at `path`. It is made if missing, with that many `shards`.

    `client` is a Dask client or a scheduler's address. Without one, a local cluster runs until
    `close`. A call waits `wait` seconds for a shard that no worker reaches, and then raises.
    """
    return _open(path, "songs", dict, shards, client, readonly, wait)


def open_series(
    path: Location,
    *,
    shards: int | None = None,
    client: "Client | str | None" = None,
    readonly: bool = False,
    wait: float = WAIT_SECONDS,
    **settings: Any,
) -> "ShardedSeriesDatabase":
    """As `open`, for series. The `settings` are those of `gemdb.open_series`."""
    from gemdb.series.settings import DEFAULTS, REQUIRED, require_same, settings_of

    if unknown := settings.keys() - {*REQUIRED, *DEFAULTS}:
        raise InputError(f"open_series has no setting {min(unknown)!r}")
    given = {n: value for n, value in settings.items() if value is not None or n == "normalize"}
    if is_sharded(folder := folder_of(path)):
        stored = Manifest.read(folder)
        if stored.layout and stored.kind == "series":
            require_same(stored.settings, given, str(path))
    return _open(path, "series", lambda: settings_of(given), shards, client, readonly, wait)


def split(
    source: Location,
    path: Location,
    *,
    shards: int,
    client: "Client | str | None" = None,
    wait: float = WAIT_SECONDS,
) -> "ShardedDatabase | ShardedSeriesDatabase":
    """Copy the embedded database at `source` into a new sharded one at `path`, and open that.

    The source is left as it is, and its writers wait. If the copy is interrupted, call again.
    """
    require("distributed", extra="cluster")
    from gemdb.cluster.disks import Shard

    folder, layout = folder_of(path), ShardLayout.new(shards)
    with (
        closing(Store(source, None, readonly=True)) as store,
        files.locked(store.path, exclusive=False),
        files.explained(str(path)),
    ):
        if not is_vacant(folder):
            raise InputError(f"{path} already exists; give the shards a new path")
        shard = Shard(store)
        with store.read() as transaction:
            next_number = SongTables(transaction).totals().next_number
        if store.kind == "series":
            with shard.db.snapshot() as series:
                next_number = series.tally().next_id
        manifest = Manifest(store.kind, dict(store.settings), layout, next_number=next_number)
        return _start(folder, manifest, client, False, wait, new=True, source=shard)


def _open(
    path: Location,
    kind: str,
    settings: Callable[[], dict[str, Any]],
    shards: int | None,
    client: "Client | str | None",
    readonly: bool,
    wait: float,
) -> Any:
    folder = folder_of(path)
    layout = None if shards is None else ShardLayout.new(shards)
    with files.explained(str(path)):
        new = is_vacant(folder)
    if new and (readonly or layout is None):
        hint = "" if readonly else ", or pass shards=N to make one"
        raise StorageError(f"there is no sharded database at {path}; check the path{hint}")
    if new:
        return _start(folder, Manifest(kind, settings(), layout), client, readonly, wait, new=True)
    if not is_sharded(folder):
        raise FormatError(
            f"{path} is not a sharded database; gemdb.cluster.split makes one from an embedded one"
        )
    manifest = Manifest.read(folder)
    if manifest.kind != kind:
        raise FormatError(f"{path} holds {manifest.kind}; open it with {OPENERS[manifest.kind]}")
    if layout and manifest.layout and layout.shards != manifest.layout.shards:
        raise InputError(
            f"{path} has {manifest.layout.shards} shards, not {shards}; leave shards out, and "
            f"call db.reshard({shards}) to change their number"
        )
    return _start(folder, manifest, client, readonly, wait, new=False)


def _start(
    folder: Path,
    manifest: Manifest,
    client: "Client | str | None",
    readonly: bool,
    wait: float,
    *,
    new: bool,
    source: "Shard | None" = None,
) -> Any:
    if isinstance(wait, bool) or not isinstance(wait, Real) or not float(wait) >= 0:
        raise InputError(f"wait must be seconds, 0 or more, not {wait!r}")
    require("distributed", extra="cluster")
    from gemdb.cluster.connection import Connection
    from gemdb.cluster.series import ShardedSeriesDatabase
    from gemdb.cluster.songs import ShardedDatabase
    from gemdb.cluster.workers import Workers

    assert manifest.layout is not None
    workers = Workers(client, min(cores(), manifest.layout.shards))
    handle = ShardedDatabase if manifest.kind == "songs" else ShardedSeriesDatabase
    connection = Connection(folder, workers, readonly=readonly, wait=float(wait))
    try:
        if new:
            return handle.create(connection, manifest, source)
        return handle(connection, manifest.settings)
    except BaseException:
        connection.close()
        raise
