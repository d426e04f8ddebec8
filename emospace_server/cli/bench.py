"""`emospace bench`: run the benchmarks, and print each result against its baseline."""

import json
from typing import Annotated

import typer

from emospace_server.bench import BENCHMARK_ROWS
from emospace_server.bench.timing import BenchmarkResult, GpuRequiredError
from emospace_server.cli import app
from emospace_server.errors import EmoSpaceError, InputError, format_error


@app.command("bench")
def run_benchmarks(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", show_default="all", help=f"Any of {', '.join(BENCHMARK_ROWS)}."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of objects instead.")] = False,
) -> None:
    """Measure EmoSpace on this machine, each row against its baseline in the same run."""
    requested_names = list(dict.fromkeys(name.lower() for name in names or BENCHMARK_ROWS))
    if unknown_names := [name for name in requested_names if name not in BENCHMARK_ROWS]:
        raise InputError(
            f"unknown benchmark NAME {unknown_names[0][:80]!r}; the rows are {', '.join(BENCHMARK_ROWS)}"
        )
    rows, failures = [], []
    for name in requested_names:
        try:
            result = BENCHMARK_ROWS[name].measure()
        except EmoSpaceError as error:  # the remaining benchmarks still run
            message = f"{name} was not measured: {format_error(error)}"
            if isinstance(error, GpuRequiredError) and not names:
                typer.echo(message, err=True)
            else:
                failures.append(message)
            continue
        typer.echo(_format_result(name, result), err=as_json)
        limit = BENCHMARK_ROWS[name].get_limit(result)
        rows.append({"name": name, **vars(result), "ratio": result.ratio, "limit": limit})
    if as_json:
        typer.echo(json.dumps(rows, indent=2))
    if failures:
        raise EmoSpaceError("; ".join(failures))


def _format_result(name: str, result: BenchmarkResult) -> str:
    limit = BENCHMARK_ROWS[name].get_limit(result)
    details = ", ".join(f"{key} {value}" for key, value in result.details.items())
    return (
        f"{name:<12}{result.value:>10,.1f} against {result.baseline:>10,.1f} {result.unit:<6}"
        f"ratio {result.ratio:.3g}, {'within' if result.ratio <= limit else 'OVER'} {limit:g}"
    ) + (f" ({details})" if details else "")
