"""Open a sharded database, or make one."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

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
    from gemdb.cluster.handle import Sharded
    from gemdb.cluster.series import ShardedSeriesDatabase
    from gemdb.cluster.songs import ShardedDatabase

Handle = TypeVar("Handle", bound="Sharded")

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
    `close`. With `readonly`, nothing is made or changed. A call on the database waits `wait`
    seconds for a shard that no worker reaches, and then raises `ShardError`.
    """
    require("distributed", extra="cluster")
    from gemdb.cluster.songs import ShardedDatabase

    return _open(ShardedDatabase, path, "songs", dict, shards, client, readonly, wait)


def open_series(
    path: Location,
    *,
    shards: int | None = None,
    client: "Client | str | None" = None,
    readonly: bool = False,
    wait: float = WAIT_SECONDS,
    **settings: Any,
) -> "ShardedSeriesDatabase":
    """Open the sharded database of series at `path`, or make it with that many `shards`.

    The `settings` are those of `gemdb.open_series`, and the other arguments those of `open`.
    """
    require("distributed", extra="cluster")
    from gemdb.cluster.series import ShardedSeriesDatabase
    from gemdb.series.settings import DEFAULTS, REQUIRED, require_same, settings_of

    if unknown := settings.keys() - {*REQUIRED, *DEFAULTS}:
        raise InputError(f"open_series has no setting {min(unknown)!r}")
    given = {n: value for n, value in settings.items() if value is not None or n == "normalize"}
    if is_sharded(folder := folder_of(path)):
        stored = Manifest.read(folder)
        if stored.layout and stored.kind == "series":
            require_same(stored.settings, given, str(path))
    new_settings = partial(settings_of, given)
    return _open(
        ShardedSeriesDatabase, path, "series", new_settings, shards, client, readonly, wait
    )


def split(
    source: Location,
    path: Location,
    *,
    shards: int,
    client: "Client | str | None" = None,
    wait: float = WAIT_SECONDS,
) -> "ShardedDatabase | ShardedSeriesDatabase":
    """Copy the embedded database at `source` into a new sharded one at `path`, and open that.

    `shards`, `client` and `wait` are as for `open`. The source is left as it is, and its writers
    wait. If the copy is interrupted, call again.
    """
    require("distributed", extra="cluster")
    from gemdb.cluster.disks import Shard
    from gemdb.cluster.series import ShardedSeriesDatabase
    from gemdb.cluster.songs import ShardedDatabase
    from gemdb.series.rows import Tally

    folder, layout = folder_of(path), ShardLayout.new(shards)
    with (
        closing(Store(source, None, readonly=True)) as store,
        files.locked(store.path, exclusive=False),
        files.explained(str(path)),
    ):
        if not is_vacant(folder):
            raise InputError(f"{path} already exists; give the shards a new path")
        handle: type[ShardedDatabase | ShardedSeriesDatabase]
        with store.read() as transaction:
            if store.kind == "songs":
                handle, next_number = ShardedDatabase, SongTables(transaction).totals().next_number
            else:
                handle, next_number = ShardedSeriesDatabase, Tally.read(transaction).next_id
        manifest = Manifest(store.kind, dict(store.settings), layout, next_number=next_number)
        return _start(handle, folder, manifest, client, False, wait, new=True, source=Shard(store))


def _open(
    handle: type[Handle],
    path: Location,
    kind: str,
    settings: Callable[[], dict[str, Any]],
    shards: int | None,
    client: "Client | str | None",
    readonly: bool,
    wait: float,
) -> Handle:
    """Open a database of this `kind` as a `handle`. `settings()` is called only for a new one."""
    folder = folder_of(path)
    layout = None if shards is None else ShardLayout.new(shards)
    with files.explained(str(path)):
        new = is_vacant(folder)
    if new and (readonly or layout is None):
        hint = "" if readonly else ", or pass shards=N to make one"
        raise StorageError(f"there is no sharded database at {path}; check the path{hint}")
    if not new and not is_sharded(folder):
        raise FormatError(
            f"{path} is not a sharded database; gemdb.cluster.split makes one from an embedded one"
        )
    manifest = Manifest(kind, settings(), layout) if new else Manifest.read(folder)
    if manifest.kind != kind:
        raise FormatError(f"{path} holds {manifest.kind}; open it with {OPENERS[manifest.kind]}")
    if layout and manifest.layout and layout.shards != manifest.layout.shards:
        raise InputError(
            f"{path} has {manifest.layout.shards} shards, not {shards}; leave shards out, and "
            f"call db.reshard({shards}) to change their number"
        )
    return _start(handle, folder, manifest, client, readonly, wait, new=new)


def _start(
    handle: type[Handle],
    folder: Path,
    manifest: Manifest,
    client: "Client | str | None",
    readonly: bool,
    wait: float,
    *,
    new: bool,
    source: "Shard | None" = None,
) -> Handle:
    """Connect to the workers and, if the database is `new`, make it: empty, or from `source`."""
    if isinstance(wait, bool) or not isinstance(wait, Real) or not float(wait) >= 0:
        raise InputError(f"wait must be seconds, 0 or more, not {wait!r}")
    from gemdb.cluster.connection import Connection
    from gemdb.cluster.workers import Workers

    assert manifest.layout is not None
    workers = Workers(client, min(cores(), manifest.layout.shards))
    connection = Connection(folder, workers, readonly=readonly, wait=float(wait))
    try:
        if new:
            return handle.create(connection, manifest, source)
        return handle(connection, manifest.settings)
    except BaseException:
        connection.close()
        raise
