"""A server on a port of this machine, in a thread of the test's own process."""

import threading
from contextlib import contextmanager

import uvicorn

from gemdb.web.app import create_app
from gemdb.web.server import DroppableConnection, bind


@contextmanager
def running(db, **options):
    """Serve `db` with the `options` of `create_app`, and give the page's address."""
    app = create_app(db, **options)
    app.state.warm_up()  # Any compiling is over before a page waits for an answer.
    config = uvicorn.Config(
        app, log_config=None, http=DroppableConnection, timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    with bind("127.0.0.1", 0) as listener:
        listener.listen()
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()
