"""Runs training commands in real processes: one, two under accelerate, or one killed in the fourth step.

The processes are forked from this one, so that the libraries are imported only once.
"""

import gc
import json
import multiprocessing
import os
import signal
import sys

import open_clip  # noqa: F401
import torch._dynamo
from accelerate import debug_launcher
from transformers import BertModel  # noqa: F401

from emospace_server.backbones import loading  # noqa: F401
from emospace_server.cli import app
from emospace_server.emotion.reader import Reader
from emospace_server.training import steering  # noqa: F401
from emospace_server.training.loop import TrainingRun, get_distributed_state
from emospace_server.training.pocket import steering as pocket_steering  # noqa: F401


def run_training(mode, args):
    reseed, batch_indices = TrainingRun.reseed, []

    def record_reseed(self, phase, *index):
        batch_indices.extend(index)
        if mode == "killed" and len(batch_indices) > 3 * self.accumulate + 1:
            os.kill(os.getpid(), signal.SIGKILL)
        reseed(self, phase, *index)

    TrainingRun.reseed = record_reseed
    app(["train", *args], standalone_mode=False)
    print(f"process {get_distributed_state().process_index} took {len(batch_indices)} batches", flush=True)


torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
Reader.load()  # cached, so the children inherit it
gc.freeze()  # otherwise garbage collection makes each child copy the libraries' pages
for mode, args in json.loads(sys.argv[1]):
    if mode == "two":
        debug_launcher(run_training, (mode, args), num_processes=2)  # gloo on the loopback interface
    else:
        process = multiprocessing.get_context("fork").Process(target=run_training, args=(mode, args))
        process.start()
        process.join()
        assert process.exitcode == (-signal.SIGKILL if mode == "killed" else 0)
