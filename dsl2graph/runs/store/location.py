"""Which database a project's runs are kept in."""

import os
import shutil
import tempfile
import weakref
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from dsl2graph.errors import SetupError, StoreError
from dsl2graph.runs.store.connections import Connection, Postgres, Sqlite, without_password
from dsl2graph.runs.store.records import no_such_run
from dsl2graph.runs.store.session import Session
from dsl2graph.settings import STATE_FOLDER, Project

DEFAULT_FILE = "runs.db"


class Store:
    """A project's store of runs, which need not exist yet. Its text has no password."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.url: str | None = None
        self.path: Path | None = None
        location = project.database or str(project.state_folder / DEFAULT_FILE)
        if location.startswith(("postgresql://", "postgres://")):
            self.url = location
        elif location == ":memory:":  # it has several connections, so it needs a file all the same
            folder = tempfile.mkdtemp(prefix="dsl2graph-")
            self.path = Path(folder, DEFAULT_FILE)
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        elif "://" in location or "password=" in location:
            raise SetupError(f"the database must be a path or a postgresql:// URL, not {without_password(location)}")
        else:
            self.path = Path(location)

    def __str__(self) -> str:
        return without_password(self.url) if self.url else str(self.path)

    @property
    def exists(self) -> bool:
        """Whether its file is there. A database on a server is taken to be."""
        try:
            return not self.path or self.path.exists()
        except OSError as error:  # such as another user's
            raise StoreError(f"cannot use the store {self}: {error.strerror}") from None

    @property
    def home(self) -> Path | None:
        """The workspace that this store lies in, and moves with."""
        if self.path and self.path.parent.name == STATE_FOLDER:
            return self.path.parent.parent
        return None

    @property
    def is_shared(self) -> bool:
        """Whether other machines can reach it."""
        return bool(self.url)

    def portable_path(self, path: str | os.PathLike[str]) -> str:
        """A name for a file that is the same from any directory, and after a project has moved with its store."""
        whole = Path(path).resolve()
        if self.home and whole.is_relative_to(self.home.resolve()):
            return whole.relative_to(self.home.resolve()).as_posix()
        return whole.as_posix()

    def session_for(self, run_id: str) -> AbstractAsyncContextManager[Session]:
        """A session in which to look for a run. That must not make a store, so with none this raises InputError."""
        if not self.exists:
            raise no_such_run(run_id, str(self))
        return self.session()

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        """Keeps the store open for as long as it is held."""
        session = Session.join(self.url or str(self.path), self._connect, self.is_shared)
        try:
            yield session
        finally:
            await session.leave()

    def _connect(self) -> Connection:
        if self.path and self.path.parent == self._project.state_folder:
            try:
                self._project.make_state_folder()
            except SetupError as error:
                raise SetupError(f"{error}; keep runs elsewhere with --database, which may be `:memory:`") from None
        return Sqlite(self.path) if self.path else Postgres(str(self.url))
