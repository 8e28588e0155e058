"""All that differs between Linux, macOS and Windows: locks, maps, files and the console."""

import errno
import io
import os
import re
import socket
import stat
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

#: The ending of the empty files that are locked in place of what Windows cannot lock.
LOCK_SUFFIX = ".lock"
POLL_SECONDS = 0.002
# Windows lets nobody rename or delete a file that is open, and virus scanners open each new one.
SHARING_WAIT_SECONDS = 5
MAP_STEP_BYTES = 1 << 16  # A multiple of every page size.
# Each map has this much room to spare. A Raspberry Pi has addresses for 512 GiB, and so for 1,000
# small databases.
SPARE_MAP_BYTES = 256 << 20
# A live process holds the semaphore of LMDB's readers for less than a microsecond.
READER_WAIT_SECONDS = 2
NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "afp", "afs", "lustre", "gpfs", "beegfs", "ceph"),
    *("fuse.sshfs", "fuse.glusterfs", "fuse.ceph", "fuse.s3fs", "fuse.gcsfuse"),
)


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Poll `condition` for at most so many `seconds`, and say whether it came true."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


def patiently(call: Callable[[], T]) -> T:
    """Return `call()`. On Windows, repeat it while another program has its file open."""
    deadline = time.monotonic() + SHARING_WAIT_SECONDS
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            return call()
        time.sleep(POLL_SECONDS)
    return call()


def delete(file: Path) -> None:
    """Delete a file if it is there."""
    patiently(lambda: file.unlink(missing_ok=True))


class FileLock:
    """A lock on a file or folder, among threads and processes. It ends when its process dies.

    With `create`, a missing file is made. Windows cannot lock a folder, and its lock on a file
    would stop others from writing to it. So there an empty file stands in for each.
    """

    _descriptor: int | None = None

    def __init__(self, path: Path, *, create: bool = False):
        self._held = False
        if sys.platform == "win32":
            path = path / f"folder{LOCK_SUFFIX}" if path.is_dir() else path.with_suffix(LOCK_SUFFIX)
            create = True
            if not path.exists() and not can_write(path.parent):
                return  # No writer has been here.
        flags = os.O_RDONLY | (os.O_CREAT if create and not path.exists() else 0)
        self._descriptor = patiently(lambda: os.open(path, flags, 0o666))
        _locks.add(self)

    def acquire(self, *, exclusive: bool, seconds: float | None = None) -> bool:
        """Take the lock, in place of any that this object holds. Give up after `seconds`."""
        self.release()
        if (descriptor := self._descriptor) is None:
            return True
        wait = seconds is None
        self._held = wait_until(
            lambda: _lock(descriptor, exclusive, wait), float("inf") if seconds is None else seconds
        )
        return self._held

    def release(self) -> None:
        if self._held and self._descriptor is not None:
            self._held = False
            _unlock(self._descriptor)

    def close(self) -> None:
        self.release()  # Closing alone is not enough while a forked child has a copy.
        self.disown()

    def disown(self) -> None:
        """Close the file without unlocking it, as a forked child must."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    __del__ = close


_locks: weakref.WeakSet[FileLock] = weakref.WeakSet()


class Semaphores:
    """LMDB's two locks, where they are POSIX semaphores as on macOS. Elsewhere it does nothing.

    The system does not release the semaphore of a process that is killed, so gemdb has to. Close
    this only after LMDB's handle: closing any descriptor of `lock_file` drops LMDB's locks on it.
    """

    def __init__(self, lock_file: Path):
        self._file = lock_file.open("rb", buffering=0)
        # The header of the lock file has their names: the readers' first, then the writer's.
        self._names = re.findall(rb"/MDB[rw][^\0]+", self._file.read(128))

    def free_readers(self) -> None:
        """Release the readers' semaphore if it stays taken."""
        for name in self._names[:1]:
            _free_semaphore(name, READER_WAIT_SECONDS)

    def free_writer(self) -> None:
        """Release the writer's semaphore. The caller must know that no live process holds it."""
        for name in self._names[1:]:
            _free_semaphore(name, 0)

    def close(self) -> None:
        self._file.close()


def _free_semaphore(name: bytes, seconds: float) -> None:
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    libc.sem_open.restype = ctypes.c_void_p
    semaphore = ctypes.c_void_p(libc.sem_open(name, 0))
    if semaphore.value in (None, ctypes.c_void_p(-1).value):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    try:
        wait_until(lambda: libc.sem_trywait(semaphore) == 0, seconds)
    finally:
        # It is taken by now, either by us or by a dead process, so it is released.
        libc.sem_post(semaphore)
        libc.sem_close(semaphore)


if sys.platform == "win32":
    import pywintypes
    import win32con
    import win32file
    import win32security
    from portalocker import AlreadyLocked, LockFlags
    from portalocker.portalocker import Win32Locker

    BEYOND_CTRL_C: dict[str, Any] = {"creationflags": win32con.CREATE_NEW_PROCESS_GROUP}

    _locker = Win32Locker()

    def _lock(descriptor: int, exclusive: bool, wait: bool) -> bool:
        """It never waits, because Ctrl-C could not end the wait."""
        kind = LockFlags.EXCLUSIVE if exclusive else LockFlags.SHARED
        with suppress(AlreadyLocked):
            _locker.lock(descriptor, kind | LockFlags.NON_BLOCKING)
            return True
        return False

    def _unlock(descriptor: int) -> None:
        _locker.unlock(descriptor)

    def _windows(function: Callable[..., T], *arguments: object) -> T:
        """Call one of pywin32's functions, whose errors are not `OSError`s."""
        try:
            return function(*arguments)
        except pywintypes.error as error:
            raise OSError(None, error.strerror, None, error.winerror) from None

    def after_fork(call: Callable[[], None]) -> None:
        """Windows has no fork."""

    def map_bytes(file: Path, needed: int) -> int:
        """The size of a map of `file` that has room for the `needed` bytes.

        LMDB makes the file as long as the map. So the map must not be shorter than the file that
        other processes have mapped, and it should not be much longer than the data.
        """
        length = file.stat().st_size
        return length if needed <= length else _rounded(needed + needed // 8)

    def can_write(path: Path) -> bool:
        """`os.access` knows nothing of Windows's access lists, so this opens the path."""
        sharing = win32file.FILE_SHARE_READ | win32file.FILE_SHARE_WRITE
        how = (win32file.OPEN_EXISTING, win32file.FILE_FLAG_BACKUP_SEMANTICS, None)
        with suppress(pywintypes.error):
            win32file.CreateFileW(str(path), win32file.GENERIC_WRITE, sharing, None, *how).Close()
            return True
        return False

    def sync(path: Path) -> None:
        """A folder cannot be synced, and need not be after `replace`."""
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file.fileno())

    def finish_commit(file: Path) -> None:
        """There is nothing to do: on Windows, LMDB makes the drive store a whole commit."""

    def replace(source: Path, target: Path) -> None:
        flags = win32file.MOVEFILE_WRITE_THROUGH
        if source.is_file():
            flags |= win32file.MOVEFILE_REPLACE_EXISTING
        patiently(lambda: _windows(win32file.MoveFileExW, str(source), str(target), flags))

    def copy_access(source: Path, target: Path, allowed: int = 0o7777) -> None:
        """Copy the access list. Windows has no modes."""
        what, which = win32security.SE_FILE_OBJECT, win32security.DACL_SECURITY_INFORMATION
        security = _windows(win32security.GetNamedSecurityInfo, str(source), what, which)
        is_protected = security.GetSecurityDescriptorControl()[0] & win32security.SE_DACL_PROTECTED
        if is_protected or source.parent != target.parent:  # Inherit nothing from another folder.
            which |= win32security.PROTECTED_DACL_SECURITY_INFORMATION
        else:
            which |= win32security.UNPROTECTED_DACL_SECURITY_INFORMATION
        if (users := security.GetSecurityDescriptorDacl()) is not None:
            with suppress(pywintypes.error):  # FAT has no access lists.
                win32security.SetNamedSecurityInfo(
                    str(target), what, which, None, None, users, None
                )

    def allow_many_open_files() -> None:
        """There is nothing to do: Windows allows 8,192 from the start."""

else:
    import fcntl
    import resource

    #: The options of `subprocess.Popen` for a child that Ctrl-C does not reach.
    BEYOND_CTRL_C: dict[str, Any] = {"start_new_session": True}

    def _lock(descriptor: int, exclusive: bool, wait: bool) -> bool:
        kind = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
            return True
        return False

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def after_fork(call: Callable[[], None]) -> None:
        """Have each forked child make this `call` first."""
        os.register_at_fork(after_in_child=call)

    def map_bytes(file: Path, needed: int) -> int:
        """The size of a map of `file` that has room for the `needed` bytes.

        It costs only address space, so it is generous, and seldom has to grow.
        """
        return _rounded(2 * max(needed, file.stat().st_size) + SPARE_MAP_BYTES)

    def can_write(path: Path) -> bool:
        return os.access(path, os.W_OK, effective_ids=True)

    def sync(path: Path) -> None:
        """Return when a file, or a folder's list of names, is on the disk."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync leaves it in the drive's cache.
                try:
                    fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                except OSError as error:
                    if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                        raise
        finally:
            os.close(descriptor)

    def finish_commit(file: Path) -> None:
        """LMDB writes a commit's last page with O_DSYNC. On macOS it then stays in a cache."""
        if hasattr(fcntl, "F_FULLFSYNC"):
            sync(file)

    def replace(source: Path, target: Path) -> None:
        """Rename in one step that outlasts a power cut. A file replaces one that is there."""
        source.replace(target)
        sync(target.parent)

    def copy_access(source: Path, target: Path, allowed: int = 0o7777) -> None:
        """Open `target` to its owner, and to the users of `source` within the `allowed` mode."""
        old = source.stat()
        for owner in (old.st_uid, -1):  # Only root can give a file away.
            with suppress(OSError):
                os.chown(target, owner, old.st_gid)
                break
        mode = stat.S_IMODE(old.st_mode) & allowed | (stat.S_IRWXU if target.is_dir() else 0o600)
        if target.stat().st_gid != old.st_gid:  # Another group gets no more than everybody does.
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
        with suppress(PermissionError):  # FAT has no modes.
            target.chmod(mode)

    def allow_many_open_files() -> None:
        """Each open database takes six descriptors, and macOS starts a process with 256."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        # macOS allows no more than this.
        wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def use_utf8_for_pipes() -> None:
    """Windows's console takes any character, but a pipe or a file gets a code page by default."""
    if sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)


def claim_port(listener: socket.socket) -> None:
    """Let a socket bind to a port that was just given up, but not share one that is in use."""
    # On Windows, SO_REUSEADDR would allow the second, and the first needs no option.
    option = getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR)
    listener.setsockopt(socket.SOL_SOCKET, option, 1)


def network_file_system(path: Path) -> str | None:
    """The kind of network file system that `path` is on, such as "nfs4". None for a local disk."""
    real = path.resolve()
    if sys.platform == "win32":  # A network drive resolves to its share, which has no letter.
        return None if real.drive.endswith(":") else "smb"
    import psutil

    latest_first = psutil.disk_partitions(all=True)[::-1]
    mounts = [mount for mount in latest_first if real.is_relative_to(mount.mountpoint)]
    kind = max(mounts, key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    return kind if kind.startswith(NETWORK_FILE_SYSTEMS) else None


def errno_of(code: int) -> int | None:
    """The `errno` for an error code of LMDB's, which on Windows is one of the system's own."""
    return OSError(None, "", None, code).errno if sys.platform == "win32" else code


def reserve(file: Path, size: int) -> None:
    """Give a file its disk space, since touching a mapped hole on a full disk kills the process."""
    if hasattr(os, "posix_fallocate"):
        with file.open("ab") as opened:
            os.posix_fallocate(opened.fileno(), 0, size)


def _rounded(size: int) -> int:
    return -(-size // MAP_STEP_BYTES) * MAP_STEP_BYTES


def _disown_locks() -> None:
    for lock in list(_locks):
        lock.disown()


after_fork(_disown_locks)
