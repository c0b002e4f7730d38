"""The subcommands for problems on a grid. They need the `operators` extra."""

import sys
from pathlib import Path

import click

from pinngen.cli.commands import FILE, FOLDER, main


@main.command()
@click.argument("spec", type=FILE)
@click.option("--out", type=FOLDER, help="The data set's folder (default: data/<name>).")
def simulate(spec: Path, out: Path | None) -> None:
    """Make a data set for learning to invert. Run it again to resume."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from pinngen.operators.extra import reporting_faults
    from pinngen.operators.family import lower_family
    from pinngen.spec import load_spec

    family = lower_family(load_spec(spec))
    out = out or Path("data", family.problem.name)
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with reporting_faults(), bar:
        from pinngen.operators.simulation.datasets import simulate_into

        task = bar.add_task("trajectories", total=None)

        def report(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            if bar.disable and done % max(total // 20, 1) == 0:
                click.echo(f"{done} of {total} trajectories", err=True)

        outcome = simulate_into(out, family, report)
    click.echo(f"Wrote {outcome.written} files into {out}, and kept {outcome.kept}.")
    if outcome.unresolved:
        click.echo(
            f"warning: the grid does not resolve every frame of {len(outcome.unresolved)} files, "
            f"such as {outcome.unresolved[0]}\n  fix: raise 'operator: grid', or start smoother",
            err=True,
        )


@main.command()
@click.argument("spec", type=FILE)
@click.argument("file", type=FILE)
@click.option("--out", type=FOLDER, help="For the pictures (default: <FILE's stem>_residual).")
@click.option("--trajectory", type=click.IntRange(0), default=0, help="Which one of the file's.")
@click.option("--set", "changes", multiple=True, metavar="NAME=VALUE", help="A constant's value.")
@click.option(
    "--tolerance",
    type=click.FloatRange(0, min_open=True),
    default=0.01,
    show_default=True,
    help="The relative residual that passes.",
)
def residual(
    spec: Path,
    file: Path,
    out: Path | None,
    trajectory: int,
    changes: tuple[str, ...],
    tolerance: float,
) -> None:
    """Check a simulation's output (HDF5 or npz) against the equations."""
    from pinngen.operators.extra import reporting_faults
    from pinngen.operators.family import lower_family
    from pinngen.spec import load_spec

    try:
        given = {name.strip(): float(value) for name, value in (c.split("=") for c in changes)}
    except ValueError:
        raise click.BadParameter("write it like nu=0.01", param_hint="--set") from None
    family = lower_family(load_spec(spec))
    with reporting_faults():
        from pinngen.operators.checking import check_file, draw_check

        check = check_file(family, file, trajectory, given)
    click.echo("\n".join(check.lines(tolerance)))
    for path in draw_check(check, out or Path(f"{file.stem}_residual")):
        click.echo(f"Picture: {path}")
    sys.exit(0 if all(check.relative <= tolerance) else 1)
