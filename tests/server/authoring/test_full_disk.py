"""A test of the server on a real file system that is full: a small tmpfs in a private mount namespace."""

import shutil
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from emospace_server import protocol as p
from emospace_server.authoring.gallery import Gallery
from emospace_server.storage.authoring_store import AuthoringStore
from emospace_server.storage.disk_reserve import RESERVE_BYTES, RESERVE_FILENAME
from tests.authoring.crowds import populate_gallery
from tests.fakes import NOISE_SCENE
from tests.server.authoring.test_deletion import apply_input
from tests.servers import REPO_ROOT, LoopbackServer, wait_until

MOUNT_AND_RUN = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=64m tmpfs "$0" && "$@"']


def test_space_can_be_freed_on_a_full_disk(tmp_path):
    if (
        not shutil.which("unshare")
        or subprocess.run([*MOUNT_AND_RUN, tmp_path, "true"], check=False).returncode
    ):
        pytest.skip("this system cannot mount a tmpfs without privileges")
    subprocess.run(
        [*MOUNT_AND_RUN, tmp_path, sys.executable, "-m", __name__, tmp_path], cwd=REPO_ROOT, check=True
    )


def fill_disk(directory):
    with suppress(OSError), (directory / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(2**20))
    assert shutil.disk_usage(directory).free == 0


def free_space_on_full_disk(directory):
    """Another program takes all free space again before each step."""
    with closing(AuthoringStore(directory / "data")) as store:
        populate_gallery(Gallery(store), 500, thumbnail=bytes(12_000))
    with LoopbackServer(directory / "data", "--reserve-disk") as server:
        with server.connect_client() as client:
            for seed in range(3):
                client.render(scene=NOISE_SCENE, seed=seed)
        wait_until(lambda: (server.data / RESERVE_FILENAME).stat().st_size == RESERVE_BYTES)
        server.kill()
        fill_disk(directory)
        with server.start().connect_client() as client:
            with pytest.raises(p.Refusal, match="is full; delete takes and empty the bin"):
                client.wait(p.Final)
            for widget, value, panel in [
                ("pages", "delete_all", "author"),
                ("actions", "confirm", "delete_all"),
                ("pages", "empty", "author"),
                ("actions", "confirm", "empty"),
            ]:
                fill_disk(directory)
                apply_input(client, widget, value, panel)
            assert "The bin is empty." in str(client.panel)
            assert list((server.data / "pictures").iterdir()) == []
            assert client.render("joy").recipe.mood == "joy"


if __name__ == "__main__":
    free_space_on_full_disk(Path(sys.argv[1]))
