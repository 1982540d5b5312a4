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
from .parsing import Command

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
ShownField = StrEnum("ShownField", "strain stress")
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


def _value_of(choice: StrEnum | None) -> str | None:
    """Return a flag's choice as a plain string, or None if the flag was not given."""
    return None if choice is None else choice.value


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
    from .color import run
    from .color_flags import Job, Outputs

    job = Job(
        of=of.value,
        bending=bending,
        algorithm=algorithm.value,
        effort=effort.value,
        seed=seed,
        cluster=cluster,
        balance=balance,
        max_colors=max_colors,
        max_group_size=max_group_size,
        fixed=fixed,
        weld=weld,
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
    weld: Weld = False,
    max_nodes: MaxNodes = None,
    mpi: Mpi = False,
) -> int:
    """Check anyone's coloring. Exits with 1 if it has conflicts."""
    if mpi:
        from .distributed import run_check

        return run_check(file, colors, _value_of(of), bending, weld, max_nodes)
    from .check import run

    return run(file, colors, _value_of(of), bending, weld, max_nodes)


@app.command(cls=Command)
def simulate(
    file: MeshFile,
    solver: Annotated[
        Solver | None, Option(help="The method.  [default: the quickest for the mesh and its material]")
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
        ShownField | None,
        Option(help="Color the .gif by the largest principal strain, or the von Mises stress."),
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
        Option(help="Meters a file unit.  [default: USD's or glTF's own, or 1 if it is 0.01 to 10 across]"),
    ] = None,
    up: Annotated[Axis | None, Option(help="The file's upward axis.  [default: USD's own, or y]")] = None,
    substeps: Annotated[
        str | None,
        Option(metavar="N|auto", help="Substeps a frame. auto suits the material.  [default: auto]"),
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
    damping: Annotated[float, Option(help="Drag on all motion, in 1/s. 0 for none.")] = 1.5,
    dtype: Annotated[
        Precision | None, Option(help="The precision.  [default: float32, or float64 for implicit]")
    ] = None,
    weld: Weld = False,
    max_nodes: MaxNodes = None,
) -> int:
    """Let a mesh hang or fall: as a soft body if it has volume cells, and as cloth if not."""
    from .exports import Files
    from .obstacles import Obstacles
    from .scene import SceneFlags
    from .simulate import run
    from .stepping import Method

    if pin is None:
        pin = "none" if ground or sphere or collider else "top"
    if solver is None and (static or tolerance is not None):
        solver = Solver.implicit
    if solver is None and iterations is not None:
        solver = Solver.xpbd
    material = {
        "density": density,
        "young": young,
        "poisson": poisson,
        "stretch": stretch,
        "bend": bend,
        "fabric": fabric,
        "grain": grain,
        "sew": sew,
        "strain_limit": strain_limit,
        "pressure": pressure,
        "wind": wind,
        "tethers": tethers or None,
    }
    obstacles = Obstacles(
        ground=ground,
        spheres=sphere or [],
        files=collider or [],
        self_collision=self_collision,
        friction=friction,
    )
    scene_flags = SceneFlags(
        fps=fps,
        pin=pin,
        scale=scale,
        up=_value_of(up),
        obstacles=obstacles,
        material={name: value for name, value in material.items() if value is not None},
        weld=weld,
        max_nodes=max_nodes,
    )
    method = Method(
        solver=_value_of(solver),
        is_static=static,
        tolerance=tolerance,
        substeps=substeps,
        iterations=iterations,
        damping=damping,
        device=device.value,
        dtype=_value_of(dtype),
    )
    files = Files(
        outputs=output or [], checkpoint=checkpoint, resume=resume, show=_value_of(show), with_fields=fields
    )
    return run(file, frames, scene_flags, method, files)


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


@app.command(cls=Command)
def info() -> None:
    """Show versions, threads, and the GPU or why there is none."""
    from .info import run

    run()
