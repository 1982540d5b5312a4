"""Commands, flags and exit codes."""

import atexit
import gc
import io
import sys
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from .. import __version__
from .obstacles import Obstacles, with_optional_values
from .terminal import cause_of, discard_output, is_first_rank, note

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
Solver = StrEnum("Solver", "xpbd vbd implicit")
LinearSolver = StrEnum("LinearSolver", "multigrid gauss-seidel")
Device = StrEnum("Device", "cpu cuda")
Precision = StrEnum("Precision", "float32 float64")
Shown = StrEnum("Shown", "strain stress")
Axis = StrEnum("Axis", "y z")

_FORMATS = "OBJ, PLY, OFF, STL, glTF, USD, Gmsh, VTK, Medit, TetGen, Matrix Market, DIMACS, edge lists, NumPy"
MeshFile = Annotated[Path, Argument(metavar="FILE", help=f"The mesh: {_FORMATS}.")]
Weld = Annotated[bool, Option("--weld", help="Merge vertices at exactly one position. This renumbers them.")]
MaxNodes = Annotated[
    int | None,
    Option(
        metavar="N",
        min=0,
        max=2**31 - 1,
        help="Refuse a file with more nodes. By default that is 100 million, or fewer for a small file.",
    ),
]
Mpi = Annotated[bool, Option("--mpi", help="Under mpiexec, share one .npy of elements among the ranks.")]
Bending = Annotated[
    bool,
    Option("--bending", help="Also keep apart the four vertices of each hinge, however polygons are cut."),
]


def _end_with_closed_pipe() -> int:
    """Return the exit code for a stdout that was closed, as by `| head`."""
    discard_output(sys.stdout.fileno())
    return 141


class _Command(TyperCommand):
    """A command that refuses a second value for a flag that takes one, where Typer would drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(given).items():
            if count > 1 and not (parameter.multiple or getattr(parameter, "is_flag", False)):
                raise ValueError(f"{parameter.opts[0]} is given {count} times, but takes one value")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # Typer would exit with 1, which is our code for conflicts.
            return _end_with_closed_pipe()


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
    pass


@app.command(cls=_Command)
def color(
    files: Annotated[list[Path], Argument(metavar="FILE...", help=f"Meshes or graphs: {_FORMATS}.")],
    of: Annotated[Items, Option(help="What to color.")] = Items.vertices,
    bending: Bending = False,
    algorithm: Annotated[Algorithm, Option(help="The order in which items are colored.")] = Algorithm.mcs,
    effort: Annotated[Effort, Option(help="How hard to search for fewer colors.")] = Effort.default,
    seed: Annotated[int, Option(help="One seed gives one result.")] = 0,
    cluster: Annotated[
        int | None, Option(metavar="N", help="Color serial runs of up to N constraints.")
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
        Option("-o", "--output", help="Save as .npz, .npy, .json, .csv, .ply or .vtu. May be repeated."),
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Draw the mesh and the group sizes as .png, .jpg, .svg or .pdf.")
    ] = None,
    report: Annotated[Path | None, Option(help="Write an offline .html page to explore in 3-D.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print only JSON.")] = False,
    weld: Weld = False,
    max_nodes: MaxNodes = None,
    mpi: Mpi = False,
) -> int:
    """Color meshes and show their groups.

    With several files, put {name} in each output's name, as in -o 'colors/{name}.npz'.
    """
    from .color import Job, Outputs, run

    options = {"algorithm": algorithm.value, "effort": effort.value, "seed": seed}
    limits = {"max_colors": max_colors, "max_group_size": max_group_size, "fixed": fixed}
    limits = {name: value for name, value in limits.items() if value is not None}
    job = Job(of.value, bending, balance, cluster, options, {"weld": weld, "max_nodes": max_nodes}, limits)
    outputs = Outputs(output or [], plot, report, renumber)
    if mpi:
        from .distributed import run_color

        return run_color(files, job, outputs, as_json)
    return run(files, job, outputs, as_json)


@app.command(cls=_Command)
def check(
    file: MeshFile,
    colors: Annotated[
        Path, Argument(metavar="COLORS", help="As .npz, .npy, .json, .csv, .txt, .ply or .vtu.")
    ],
    of: Annotated[Items | None, Option(help="What was colored.  [default: as saved, or vertices]")] = None,
    bending: Bending = False,
    weld: Weld = False,
    max_nodes: MaxNodes = None,
    mpi: Mpi = False,
) -> int:
    """Check anyone's coloring. Exits with 1 if it has conflicts."""
    if mpi:
        from .distributed import run_check

        return run_check(file, colors, of.value if of else None, bending, weld, max_nodes)
    from .check import run

    return run(file, colors, of.value if of else None, bending, weld, max_nodes)


@app.command(cls=_Command)
def simulate(
    file: MeshFile,
    solver: Annotated[
        Solver | None, Option(help="The method.  [default: xpbd; implicit with --static or --tolerance]")
    ] = None,
    static: Annotated[
        bool, Option("--static", help="Find only the shape in which it comes to rest.")
    ] = False,
    tolerance: Annotated[
        float | None, Option(help="The implicit solver's error.  [default: 0.01, or 0.001 with --static]")
    ] = None,
    frames: Annotated[int, Option(min=0, help="Frames to simulate.")] = 120,
    fps: Annotated[float, Option(min=0.001, help="Frames a second.")] = 60,
    pin: Annotated[
        str | None,
        Option(
            help="top, corners, none, or 0-based indices such as 0,31.  [default: top; none with a collider]"
        ),
    ] = None,
    ground: Annotated[
        str | None, Option(metavar="[HEIGHT]", help="A floor, in the file's units, or just below the rest.")
    ] = None,
    sphere: Annotated[
        list[str] | None,
        Option(metavar="[X,Y,Z,RADIUS]", help="A ball, in the file's units, or under the mesh. Repeatable."),
    ] = None,
    collider: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="A mesh in the way, which may move if it is USD, glTF or .npz. Repeatable."
        ),
    ] = None,
    self_collision: Annotated[
        str | None,
        Option(metavar="[THICKNESS]", help="Keep surfaces apart, in the file's units, or by 0.4 edges."),
    ] = None,
    friction: Annotated[float, Option(min=0, help="Coulomb's coefficient for all of those.")] = 0.3,
    device: Annotated[Device, Option(help="Where to run.")] = Device.cpu,
    output: Annotated[
        list[Path] | None,
        Option(
            "-o",
            "--output",
            help="All frames as .npz, .gif, .usd or .pvd; the last as .obj, .ply or .vtu. Repeatable.",
        ),
    ] = None,
    show: Annotated[
        Shown | None, Option(help="Color the .gif by the largest principal strain, or the von Mises stress.")
    ] = None,
    fields: Annotated[
        bool, Option("--fields", help="Put strain, stress and reactions in .pvd, .usd and .npz outputs.")
    ] = False,
    checkpoint: Annotated[
        Path | None,
        Option(metavar="FILE", help="An .npz to resume from, written each minute and when the run stops."),
    ] = None,
    resume: Annotated[
        Path | None,
        Option(metavar="FILE", help="Go on from a checkpoint, with the same flags, to --frames in all."),
    ] = None,
    scale: Annotated[
        float | None,
        Option(help="Meters a file unit.  [default: USD's or glTF's own, or make it 1 m across]"),
    ] = None,
    up: Annotated[Axis | None, Option(help="The file's upward axis.  [default: USD's own, or y]")] = None,
    substeps: Annotated[
        str | None,
        Option(
            metavar="N|auto", help="auto suits the material.  [default: from the mesh, or 1 for implicit]"
        ),
    ] = None,
    iterations: Annotated[int | None, Option(help="Sweeps a substep.  [default: 1, or 10 for vbd]")] = None,
    density: Annotated[float | None, Option(help="[default: 0.2 kg/m^2, or 1000 kg/m^3 for a solid]")] = None,
    stretch: Annotated[float | None, Option(help="Cloth: edge stiffness in N/m.  [default: 1000]")] = None,
    bend: Annotated[float | None, Option(help="Cloth: flexural rigidity in N m.  [default: 1e-4]")] = None,
    fabric: Annotated[
        str | None,
        Option(metavar="WARP,WEFT,SHEAR|NAME", help="Cloth: a weave's stiffnesses in N/m, or a preset."),
    ] = None,
    grain: Annotated[
        str | None, Option(metavar="X,Y,Z|uv", help="Cloth: the warp's direction, in the file's axes or UVs.")
    ] = None,
    strain_limit: Annotated[
        float | None, Option(metavar="SHARE", help="Cloth: the most that it stretches, such as 0.05.")
    ] = None,
    sew: Annotated[
        float | None, Option(metavar="SECONDS", help="Cloth: draw the mesh's lines shut in this time.")
    ] = None,
    pressure: Annotated[float | None, Option(metavar="PASCALS", help="Inflate the surface.")] = None,
    wind: Annotated[str | None, Option(metavar="X,Y,Z", help="In m/s, along the file's axes.")] = None,
    tethers: Annotated[
        bool, Option("--tethers", help="Keep each vertex within its rest distance of the pins.")
    ] = False,
    young: Annotated[float | None, Option(help="Solid: Young's modulus in Pa.  [default: 1e6]")] = None,
    poisson: Annotated[float | None, Option(help="Solid: Poisson's ratio.  [default: 0.3]")] = None,
    damping: Annotated[float, Option(help="In 1/s.")] = 1.5,
    dtype: Annotated[
        Precision | None, Option(help="The precision.  [default: float32, or float64 for implicit]")
    ] = None,
    weld: Weld = False,
    max_nodes: MaxNodes = None,
) -> int:
    """Let a mesh hang or fall: as a soft body if it has volume cells, and as cloth if not."""
    from .exports import Files
    from .simulate import Staging, run
    from .stepping import Method

    obstacles = Obstacles(ground, sphere or [], self_collision, friction, collider or [])
    pin = pin if pin is not None else "none" if ground or sphere or collider else "top"
    given: dict[str, object] = {"density": density, "young": young, "poisson": poisson}
    given |= {"stretch": stretch, "bend": bend, "fabric": fabric, "grain": grain, "sew": sew}
    given |= {"strain_limit": strain_limit, "pressure": pressure, "wind": wind, "tethers": tethers or None}
    material = {name: value for name, value in given.items() if value is not None}
    name = solver.value if solver else "implicit" if static or tolerance is not None else "xpbd"
    precision = dtype.value if dtype else "float64" if name == "implicit" else "float32"
    method = Method(name, static, tolerance, substeps, iterations, damping, device.value, precision)
    return run(
        file,
        Files(output or [], checkpoint, resume, show.value if show else None, fields),
        Staging(frames, fps, pin, scale, up.value if up else None, obstacles),
        material,
        method,
        {"weld": weld, "max_nodes": max_nodes},
    )


@app.command(cls=_Command)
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
    return run(
        file,
        rhs,
        output,
        plot,
        Method(method.value, block, near_null, rtol, maxiter, device.value),
        max_nodes,
    )


@app.command(cls=_Command)
def info() -> None:
    """Show versions, threads, and the GPU or why there is none."""
    from .info import run

    run()


def main(args: Sequence[str] | None = None) -> int:
    """Run the command. Returns 0, 1 for conflicts or a solve that did not converge, or 2 on bad input."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if args is None:
        # Importing Numba makes many objects and no garbage; sweeping them costs a fifth of a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        args = sys.argv[1:]
    try:
        code = app(with_optional_values(args) or ["--help"], prog_name="colorsweep", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        return _end_with_closed_pipe()
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except Exception as error:
        if (cause := cause_of(error)) is None:
            raise
        if "--mpi" not in args or is_first_rank():  # Every rank has the same error.
            note(cause)
        return 2
    return code or 0
