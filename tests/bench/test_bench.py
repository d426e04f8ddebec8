"""Tests that the benchmarks run and report correctly. No test asserts a real duration."""

import json
from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

from emospace_server.bench import BENCHMARK_ROWS, BenchmarkRow, ack, atmosphere, live, timing
from emospace_server.bench.server_process import run_server_process
from emospace_server.bench.timing import BenchmarkResult, time_interleaved
from emospace_server.cli import app
from emospace_server.errors import InputError


def test_interleaved_timing_alternates_order_and_excludes_warmup(monkeypatch):
    clock, call_order = [0.0], []
    monkeypatch.setattr(timing, "perf_counter", lambda: clock[0])

    def create_operation(name, duration_s):
        def advance_clock(round_index):
            call_order.append(f"{name}{round_index}")
            clock[0] += duration_s if round_index else 100

        return advance_clock

    assert time_interleaved(create_operation("a", 1), create_operation("b", 4), round_count=1) == (1000, 4000)
    assert call_order == ["a0", "b0", "b1", "a1"]


@pytest.fixture
def run_bench_command(monkeypatch):
    def measure_stub(row):
        if row is BENCHMARK_ROWS["scale"]:
            raise InputError("it needs Ray")
        return BenchmarkResult(1, 2, "ms")

    monkeypatch.setattr(BenchmarkRow, "measure", measure_stub)
    return lambda *arguments: CliRunner().invoke(app, ["bench", *arguments])


def test_json_output_lists_requested_rows(run_bench_command):
    rows = json.loads(run_bench_command("--json", "ack", "Live").stdout)
    assert [[row[key] for key in ("name", "value", "baseline", "unit", "ratio")] for row in rows] == [
        ["ack", 1, 2, "ms", 0.5],
        ["live", 1, 2, "ms", 0.5],
    ]
    assert "OVER 0.33" in run_bench_command("live").stdout and "within 2" in run_bench_command("ack").stdout


def test_failed_row_is_reported_and_other_rows_still_run(run_bench_command):
    result = run_bench_command("--json")
    assert [row["name"] for row in json.loads(result.stdout)] == [
        name for name in BENCHMARK_ROWS if name != "scale"
    ]
    assert str(result.exception) == "scale was not measured: it needs Ray"
    assert "the rows are live, " in str(run_bench_command("nonesuch").exception)


@pytest.mark.slow
def test_server_benchmarks_run_against_real_servers(monkeypatch):
    monkeypatch.setattr(ack, "ANSWER_WINDOW_S", 0.05)
    monkeypatch.setattr(atmosphere, "DRAG_FRAME_COUNT", 2)
    monkeypatch.setattr(atmosphere, "FREE_TEXT_MOOD", "awe")
    servers = {}
    for module in (live, ack, atmosphere):
        monkeypatch.setattr(module, "run_server_process", lambda model, **_: nullcontext(servers[model]))
    with run_server_process("pocket") as servers["pocket"]:
        assert 30 < live.measure_live_frame(round_count=1).details["least_psnr_db"] < 60
        assert ack.measure_ack_latency(round_count=1, client_count=2).details["frames"] > 0
        with run_server_process("atmosphere") as servers["atmosphere"]:  # last, so that it preloads nothing
            assert atmosphere.measure_atmosphere_frame(round_count=1).details["p95_ms"] > 0
            assert atmosphere.measure_startup(round_count=1).details["first_ever_ms"] > 0
