"""An export and an erasure, each run in a process that exits without cleanup at a chosen kill point.

There is a kill point before each file operation, and before each statement that changes the log.
"""

import asyncio
import errno
import itertools
import os
import shutil
import sqlite3
import sys
from pathlib import Path

from emospace_server.protocol import Command
from emospace_server.server.study.commands import execute_command
from emospace_server.server.study.service import open_study_service
from emospace_server.study.outputs import write_outputs

KILLED_EXIT_CODE = 9
FILE_EVENTS = ("os.rename", "os.remove", "os.rmdir")
WRITE_STATEMENTS = ("INSERT", "DELETE", "COMMIT", "VACUUM", "PRAGMA wal_checkpoint")


def arm_kill_point(kill_index):
    """Exit at the 0-based kill point `kill_index`. Return a function that adds a kill point."""
    counter, connect = itertools.count(), sqlite3.connect

    def exit_if_due():
        if next(counter) == kill_index:
            os._exit(KILLED_EXIT_CODE)

    def connect_with_kill_points(*args, **kwargs):
        db = connect(*args, **kwargs)
        db.set_trace_callback(lambda sql: sql.startswith(WRITE_STATEMENTS) and exit_if_due())
        return db

    sqlite3.connect = connect_with_kill_points
    sys.addaudithook(lambda event, _: event in FILE_EVENTS and exit_if_due())
    return exit_if_due


def write_export(kill_index, directory, files, participants, is_other_device):
    exit_if_due = arm_kill_point(kill_index)

    def refuse_rename(source, target):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    def copy_in_two_parts(source, target):
        data = Path(source).read_bytes()
        Path(target).write_bytes(data[:-10])
        exit_if_due()
        Path(target).write_bytes(data)

    if is_other_device:
        shutil.copyfile, os.rename = copy_in_two_parts, refuse_rename
    write_outputs(directory, files, participants)


def erase_participant(kill_index, directory, code):
    arm_kill_point(kill_index)
    with open_study_service(directory, None, None) as service:
        asyncio.run(execute_command(service.coordinator, Command(id="a", action="erase", participant=code)))
