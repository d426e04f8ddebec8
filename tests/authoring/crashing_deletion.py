"""Kills a process at each step of an upload or of Empty bin, and keeps the data directory of every attempt.

Usage: `python -m tests.authoring.crashing_deletion OPERATION TEMPLATE OUTPUT`. A step is a writing SQL
statement, a file operation, or 2,000 instructions inside a statement.
"""

import itertools
import os
import shutil
import signal
import sys
import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from emospace_server.authoring import gallery as gallery_module
from emospace_server.authoring import gallery_deletion, reducer
from emospace_server.authoring.gallery import Gallery
from emospace_server.authoring.state import AuthoringState
from emospace_server.recipe import Recipe
from emospace_server.storage.authoring_store import OPERATOR_OWNER, AuthoringStore
from emospace_server.utils.files import compute_digest
from tests.authoring.simulated_author import create_frame

PRIVATE_PHOTO = b"Exif GPS 47.3769 N, 8.5417 E" + np.random.default_rng(0).bytes(2000)


def upload_photo(gallery, photo):
    """Store `photo` as the pending request of a new session, and return the session's id."""
    session_id = gallery.store.open_session(None, OPERATOR_OWNER)
    state = reducer.set_source_image(AuthoringState(), compute_digest(photo), "job")
    gallery.store.record_event(session_id, {"type": "upload"}, state=state, photo=photo)
    return session_id


def add_noise_take(gallery, seed, photo=None):
    """Add a take whose files and thumbnail share no image data with those of another `seed`."""
    recipe = Recipe(mood="awe", seed=seed, image=photo and compute_digest(photo))
    image = Image.frombytes("RGB", (32, 8), np.random.default_rng(seed).bytes(768))
    return gallery.add_take("job", recipe, replace(create_frame(recipe), image=image))


def empty_bin(gallery):
    gallery_deletion.delete_binned_takes(gallery, gallery.list_pictures("bin"))
    gallery_deletion.finish_deletion(gallery)


def upload_and_cancel(gallery):
    gallery.store.record_event(upload_photo(gallery, PRIVATE_PHOTO), {"type": "cancel"}, AuthoringState())


def run_until_killed(operation, directory, kill_step):
    step_counter = itertools.count(1)

    def count_step(is_step=True):
        if is_step and next(step_counter) == kill_step:
            os.kill(os.getpid(), signal.SIGKILL)

    gallery = Gallery(AuthoringStore(directory))
    gallery.store._db.execute("PRAGMA synchronous = OFF")  # a kill does not lose the kernel's page cache
    gallery.store._db.set_trace_callback(lambda sql: count_step(not sql.strip().startswith(("--", "SELECT"))))
    gallery.store._db.set_progress_handler(count_step, 2000)
    sys.addaudithook(lambda event, _: count_step(event in ("open", "os.remove", "os.rename")))
    operation(gallery)


def main():
    operation = {"empty": empty_bin, "upload": upload_and_cancel}[sys.argv[1]]
    gallery_module.BATCH_SIZE = 2
    for kill_step in itertools.count(1):
        directory = shutil.copytree(sys.argv[2], Path(sys.argv[3], str(kill_step)))
        if not (pid := os.fork()):
            try:
                run_until_killed(operation, directory, kill_step)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if exit_code != -signal.SIGKILL:
            sys.exit(exit_code)


if __name__ == "__main__":
    main()
