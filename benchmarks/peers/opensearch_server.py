"""One OpenSearch node on loopback, never as root.

conda-forge's package is the core alone: it has no security plugin and nothing that reports home.
"""

import json
import os
import pwd
import shutil
from pathlib import Path

import platformdirs

from adindex.stack.programs import MissingProgramError, find_program
from adindex.stack.server import HOST, Server, free_port
from benchmarks.client import Client, HttpError

PREFIX = platformdirs.user_cache_path("adindex") / "opensearch"

_HOME = "libexec/opensearch"
_HEAP = "-Xms3g -Xmx3g"


class OpenSearchServer(Server):
    name = "OpenSearch"

    def __init__(self, folder: Path) -> None:
        if not (PREFIX / _HOME).exists():
            raise MissingProgramError(
                "OpenSearch is not installed. Install it, with its Java: "
                f"micromamba create -y -p {PREFIX} -c conda-forge opensearch=3.5"
            )
        super().__init__(folder)

    @property
    def address(self) -> str:
        return f"http://{HOST}:{self.port}"

    def _prepare(self) -> list[str]:
        # A copy, since the node writes into its home, and since no other user can enter root's cache.
        programs = self.folder / "programs"
        shutil.copytree(PREFIX, programs, symlinks=True, copy_function=_link_or_copy)
        home, settings, scratch = programs / _HOME, self.folder / "config", self.folder / "tmp"
        for folder in (home / "plugins", home / "logs", scratch):
            folder.mkdir(exist_ok=True)
        shutil.copytree(home / "config", settings)
        (settings / "opensearch.yml").write_text(json.dumps(self._settings()))
        environment = [
            f"OPENSEARCH_JAVA_HOME={programs / 'lib/jvm'}",
            f"OPENSEARCH_JAVA_OPTS={_HEAP} -Xlog:disable",
            f"OPENSEARCH_PATH_CONF={settings}",
            f"OPENSEARCH_TMPDIR={scratch}",
        ]
        written = [self.folder, home / "logs", settings, scratch]
        return [*_leave_root(written), "env", *environment, str(home / "bin/opensearch")]

    def _settings(self) -> dict[str, object]:
        return {
            "node.name": "benchmark",
            "discovery.type": "single-node",
            "network.host": HOST,
            "http.port": self.port,
            "transport.port": free_port(),
            "path.data": str(self.folder / "data"),
            "indices.memory.index_buffer_size": "30%",
            "cluster.routing.allocation.disk.threshold_enabled": False,
        }

    def _answers(self) -> bool:
        try:
            with Client(self.port) as client:
                client.ask("GET", "/_cluster/health?wait_for_status=green")
        except (OSError, HttpError):
            return False
        return True


def _leave_root(written: list[Path]) -> list[str]:
    """As root, gives these folders to `nobody`, and returns the start of a command that runs as that user."""
    if os.geteuid():
        return []
    user = pwd.getpwnam("nobody")
    for folder in written:
        os.chown(folder, user.pw_uid, user.pw_gid)
    setpriv = find_program("setpriv", "util-linux")
    return [setpriv, f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
