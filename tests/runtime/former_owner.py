"""For each line of its input, opens a stream and freezes at one step. Woken, it says how it fared."""

import json
import os
import signal
import sys
from unittest import mock

from streamfuse.errors import StorageError
from streamfuse.runtime.store import Location
from streamfuse.runtime.store.connection import Connection
from streamfuse.runtime.store.folder import Folder
from streamfuse.runtime.store.postgres import Postgres
from tests.support.stored import feed, open_store, probes

send, confirm, replacing = Connection.send, Postgres.confirm, Folder.replacing


def run(location, step, name):
    store, writing, frozen = open_store(location), [], []

    def reach(reached):
        if reached == step and (step == "commit" or name in writing[-1]) and not frozen:
            frozen.append(True)
            os.kill(os.getpid(), signal.SIGSTOP)

    def sending(self, statements):
        if statements[-1].text == "COMMIT":
            reach("commit")
        return send(self, statements)

    def drafting(self, name):
        writing.append(name)
        reach("draft")
        return replacing(self, name)

    def moving(self):
        confirm(self)
        reach("move")

    feed(store, probes(0, 12, mislabelled=True))
    with (
        mock.patch.object(Connection, "send", sending),
        mock.patch.object(Folder, "replacing", drafting),
        mock.patch.object(Postgres, "confirm", moving),
    ):
        try:
            feed(store, probes(100, 1)) if step == "commit" else store.flush()
        except StorageError as error:
            return [type(error).__name__, store.fenced]
        finally:
            store.close()


for line in sys.stdin:
    out, database, *where = json.loads(line)
    print(json.dumps(run(Location(out, database), *where)), flush=True)
