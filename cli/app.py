"""The commands and their flags.

Each command gathers its flags, and only then imports the module that does the work. So `--help` imports
no Numba, and the choices that the library has are repeated here.
"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .. import __version__
from .options import FORMATS, Device, MaxNodes, MeshFile, Weld, value_of
from .parsing import Command, parse_weld
from .simulate_flags import simulate

app = typer.Typer(
    help="Color meshes so that Gauss-Seidel solves run in parallel.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Items = StrEnum("Items", "vertices edges faces cells hinges")
Algorithm = StrEnum("Algorithm", "mcs greedy smallest-last dsatur natural parallel")
Effort = StrEnum("Effort", "fast default best")
Hardware = StrEnum("Hardware", "cpu gpu")
Kernels = StrEnum("Kernels", "coloring all")
LinearSolver = StrEnum("LinearSolver", "multigrid gauss-seidel")

Mpi = Annotated[bool, Option("--mpi", help="Under mpiexec, share one .npy of elements among the ranks.")]
Bending = Annotated[
    bool,
    Option("--bending", help="Also keep apart the four vertices of each hinge, however polygons are cut."),
]
Pin = Annotated[
    str | None,
    Option(help="Vertices that never move, and so cause no conflict: top, corners, or indices such as 0,31."),
]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"colorsweep {__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Declare the flags that come before any command."""


@app.command(cls=Command)
def color(
    files: Annotated[list[Path], Argument(metavar="FILE...", help=f"Meshes or graphs: {FORMATS}.")],
    of: Annotated[
        list[Items] | None,
        Option(help="What to color. Repeat it to save several kinds in one file.  [default: vertices]"),
    ] = None,
    bending: Bending = False,
    distance: Annotated[
        int, Option(min=1, max=2, help="With 2, also keep apart vertices that have a neighbor in common.")
    ] = 1,
    pin: Pin = None,
    hardware: Annotated[
        Hardware | None, Option("--for", help="Choose the clusters of constraints that suit this hardware.")
    ] = None,
    algorithm: Annotated[
        list[Algorithm] | None,
        Option(help="The order in which items are colored. Repeat it to compare several.  [default: mcs]"),
    ] = None,
    effort: Annotated[Effort, Option(help="How hard to search for fewer colors.")] = Effort.default,
    seed: Annotated[int, Option(help="One seed gives one result.")] = 0,
    cluster: Annotated[
        str | None,
        Option(metavar="N|auto", help="Color runs of up to N constraints, or blocks that fit a CPU's cache."),
    ] = None,
    balance: Annotated[
        str, Option(metavar="R", help="Largest group over smallest to aim for, or 'none'.")
    ] = "1.05",
    max_colors: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Leave what doesn't fit to an overflow, to be run in turn."),
    ] = None,
    max_group_size: Annotated[
        int | None, Option(metavar="N", min=1, help="The most items of a color.")
    ] = None,
    fixed: Annotated[
        Path | None,
        Option(
            metavar="COLORS", help="A saved coloring to keep. Items that it lacks, or gives -1, are free."
        ),
    ] = None,
    renumber: Annotated[
        bool, Option("--renumber", help="Write all outputs in solve order. -o then takes .obj too.")
    ] = False,
    output: Annotated[
        list[Path] | None,
        Option(
            "-o",
            "--output",
            help="Save as .npz, .npy, .json, .csv, .ply, .vtu, or .bin for C. May be repeated.",
        ),
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Draw the mesh and the group sizes as .png, .jpg, .svg or .pdf.")
    ] = None,
    report: Annotated[Path | None, Option(help="Write an offline .html page to explore in 3-D.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print only JSON.")] = False,
    weld: Weld = None,
    max_nodes: MaxNodes = None,
    mpi: Mpi = False,
) -> int:
    """Color meshes and show their groups.

    With several files, put {name} in each output's name, as in -o 'colors/{name}.npz'.
    """
    from .color import run
    from .color_flags import Job, Outputs

    job = Job(
        kinds=tuple(dict.fromkeys(kind.value for kind in of or [Items.vertices])),
        algorithms=tuple(dict.fromkeys(each.value for each in algorithm or [Algorithm.mcs])),
        hardware=value_of(hardware),
        bending=bending,
        distance=distance,
        pin=pin,
        effort=effort.value,
        seed=seed,
        cluster=cluster,
        balance=balance,
        max_colors=max_colors,
        max_group_size=max_group_size,
        fixed=fixed,
        weld=parse_weld(weld),
        max_nodes=max_nodes,
    )
    outputs = Outputs(saved=output or [], plot=plot, report=report, renumber=renumber)
    if mpi:
        from .distributed import run_color

        return run_color(files, job, outputs, as_json)
    return run(files, job, outputs, as_json)


@app.command(cls=Command)
def check(
    file: MeshFile,
    colors: Annotated[
        Path, Argument(metavar="COLORS", help="As .npz, .npy, .json, .csv, .txt, .ply or .vtu.")
    ],
    of: Annotated[Items | None, Option(help="What was colored.  [default: as saved, or vertices]")] = None,
    bending: Bending = False,
    distance: Annotated[int | None, Option(min=1, max=2, help="[default: as saved, or 1]")] = None,
    pin: Pin = None,
    weld: Weld = None,
    max_nodes: MaxNodes = None,
    mpi: Mpi = False,
) -> int:
    """Check anyone's coloring. Exits with 1 if it has conflicts."""
    if mpi:
        from .distributed import run_check

        if pin is not None or distance == 2:
            raise ValueError("--mpi can't go with --pin or --distance")
        return run_check(file, colors, value_of(of), bending, parse_weld(weld), max_nodes)
    from .check import CheckFlags, run

    return run(file, colors, value_of(of), CheckFlags(bending, distance, pin, parse_weld(weld), max_nodes))


app.command(cls=Command)(simulate)


@app.command(cls=Command)
def solve(
    file: Annotated[Path, Argument(metavar="A.mtx", help="A square, real matrix in Matrix Market format.")],
    rhs: Annotated[
        Path | None,
        Argument(metavar="[b]", help="As .npy or .mtx, or text with a number a line.  [default: ones]"),
    ] = None,
    output: Annotated[Path | None, Option("-o", "--output", help="Save x as .npy.")] = None,
    plot: Annotated[Path | None, Option(help="Draw the residuals as .png, .jpg, .svg or .pdf.")] = None,
    method: Annotated[
        LinearSolver, Option(help="Multigrid needs a symmetric, positive definite or semi-definite matrix.")
    ] = LinearSolver.multigrid,
    block: Annotated[
        int | None, Option(metavar="K", help="The unknowns of a node, to be solved together.")
    ] = None,
    near_null: Annotated[
        Path | None, Option(metavar="FILE", help="Near-null vectors, such as rigid motions, one a column.")
    ] = None,
    rtol: Annotated[
        float, Option(help="Stop at |b - A x| <= rtol |b|, also with each row divided by its diagonal.")
    ] = 1e-8,
    maxiter: Annotated[int | None, Option(min=0, help="[default: 1000, or 10000 for gauss-seidel]")] = None,
    device: Annotated[Device, Option(help="Where to run.")] = Device.cpu,
    max_nodes: MaxNodes = None,
) -> int:
    """Solve A x = b. Exits with 1 if it does not converge."""
    from .solve import Method, run

    if maxiter is None:
        maxiter = 1000 if method.value == "multigrid" else 10_000
    settings = Method(
        name=method.value, block=block, near_null=near_null, rtol=rtol, maxiter=maxiter, device=device.value
    )
    return run(file, rhs, output, plot, settings, max_nodes)


@app.command("compile", cls=Command)
def compile_ahead(
    what: Annotated[Kernels, Argument(help="coloring is enough for color and check.")] = Kernels.all,
) -> int:
    """Compile the CPU's kernels now, on all cores, so that later commands start at once.

    NUMBA_CACHE_DIR says where they are kept.
    """
    from .compiling import run

    return run(only_coloring=what.value == "coloring")


@app.command(cls=Command)
def info() -> None:
    """Show versions, threads, and the GPU or why there is none."""
    from .info import run

    run()
