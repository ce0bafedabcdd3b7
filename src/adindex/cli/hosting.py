"""The processes that `serve`, `up` and `demo` run."""

import os
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from adindex.cli.output import printable
from adindex.cli.supervisor import Child, supervise
from adindex.core.config.settings import Config
from adindex.serving.api.board import Board, make_board_file
from adindex.serving.api.listener import url_of
from adindex.serving.api.tokens import admin_token_source


def announce(config: Config, listener: socket.socket) -> None:
    url = url_of(listener)
    token = printable(admin_token_source(config))
    print(f"Console:      {url}/\nAPI:          {url}/docs\nAdmin token:  in {token}", flush=True)


def serve_here(config: Config, listener: socket.socket, stop: threading.Event) -> None:
    """One worker, in this process."""
    from adindex.serving.api.worker import run_worker

    with make_board_file(1) as board_file:
        run_worker(config, listener, Board(board_file.fileno(), 0), stop)


def serve_inherited(config: Config, inheritance: str, stop: threading.Event) -> None:
    """One of the workers that `running` started, on the socket and the board that it handed down."""
    from adindex.serving.api.worker import run_worker

    worker, listener, board = map(int, inheritance.split(","))
    for descriptor in (listener, board):
        os.set_inheritable(descriptor, False)
    run_worker(config, socket.socket(fileno=listener), Board(board, worker), stop)


def configured_roles(config: Config) -> list[str]:
    wanted = {"stream": config.kafka is not None, "binlog": config.reads_binlog, "jobs": True}
    return [role for role, is_wanted in wanted.items() if is_wanted]


@contextmanager
def running(config: Config, listener: socket.socket, workers: int, roles: Sequence[str]) -> Iterator[None]:
    """Keeps the workers and the roles running as child processes.

    The socket stays open here, so connections wait rather than fail while a worker is started again.
    """
    listener.listen(socket.SOMAXCONN)
    options = ["--config", config.file]
    with make_board_file(workers) as board_file:
        shared = (listener.fileno(), board_file.fileno())
        children = [
            Child(
                f"serve {worker}", ["serve", *options, f"--inherit={worker},{shared[0]},{shared[1]}"], shared
            )
            for worker in range(workers)
        ]
        children += [Child(role, [role, *options]) for role in roles]
        stop = threading.Event()
        supervisor = threading.Thread(target=supervise, args=(children, stop), name="supervisor")
        supervisor.start()
        try:
            yield
        finally:
            stop.set()
            supervisor.join()
