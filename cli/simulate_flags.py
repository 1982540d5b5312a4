"""The flags of `simulate`. Like `app.py`, this imports the modules that do the work only when it runs."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Device, MaxNodes, MeshFile, Weld, value_of
from .parsing import parse_seconds, parse_weld

Solver = StrEnum("Solver", "xpbd vbd implicit")
Precision = StrEnum("Precision", "float32 float64")
ShownField = StrEnum("ShownField", "strain stress")
Axis = StrEnum("Axis", "y z")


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
    frames: Annotated[
        int | None,
        Option(
            min=0,
            help="Frames to simulate, after any pre-roll.  [default: 120, or a collider's whole motion]",
        ),
    ] = None,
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
            metavar="FILE",
            help="A mesh in the way. It may move, as USD, glTF, .npz, or numbered files: a folder "
            "or 'body_####.obj'. Repeatable.",
        ),
    ] = None,
    collider_fps: Annotated[
        float | None,
        Option(help="Poses a second, for numbered files or an .npz.  [default: the .npz's own, or --fps]"),
    ] = None,
    self_collision: Annotated[
        str | None,
        Option(
            metavar="[THICKNESS|none]",
            help="Keep surfaces apart, in the file's units, or by 0.4 edges.  "
            "[default: 1 mm for cloth that is sewn on a --collider, or else none]",
        ),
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
    render_mesh: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="A detailed surface that moves along, and goes into the outputs instead."
        ),
    ] = None,
    with_collider: Annotated[
        bool, Option("--with-collider", help="Put each --collider in .usd outputs too.")
    ] = False,
    with_preroll: Annotated[
        bool,
        Option(
            "--with-preroll", help="Start the outputs with the sewing and settling before a collider moves."
        ),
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
    stitches: Annotated[
        Path | None, Option(metavar="FILE", help="Cloth: a CSV of stitches, as vertex,start,end,along.")
    ] = None,
    sew: Annotated[
        str | None,
        Option(
            metavar="[SECONDS|none]",
            help="Cloth: draw the mesh's lines shut, with no gravity.  "
            "[default: on a --collider, if they join the borders of panels]",
        ),
    ] = None,
    settle: Annotated[
        str | None,
        Option(
            metavar="[SECONDS|none]",
            help="Let it settle before a collider moves.  [default: until it rests, if it was sewn on one]",
        ),
    ] = None,
    pattern: Annotated[
        str | None,
        Option(
            metavar="auto|uv|METERS|none",
            help="Cloth: rest in the shape of the UVs: if they fit the mesh, in the file's units, or at this "
            "many meters a unit.  [default: auto if it is sewn]",
        ),
    ] = None,
    pressure: Annotated[float | None, Option(metavar="PASCALS", help="Inflate the surface.")] = None,
    wind: Annotated[str | None, Option(metavar="X,Y,Z", help="In m/s, along the file's axes.")] = None,
    tethers: Annotated[
        bool, Option("--tethers", help="Keep each vertex within its rest distance of the pins.")
    ] = False,
    young: Annotated[float | None, Option(help="Solid: Young's modulus in Pa.  [default: 1e6]")] = None,
    poisson: Annotated[float | None, Option(help="Solid: Poisson's ratio.  [default: 0.3]")] = None,
    order: Annotated[
        int | None,
        Option(
            min=1, max=2, help="Solid: 2 for quadratic elements, which bend truly.  [default: the mesh's own]"
        ),
    ] = None,
    damping: Annotated[float, Option(help="Drag on all motion, in 1/s. 0 for none.")] = 1.5,
    dtype: Annotated[
        Precision | None, Option(help="The precision.  [default: float32, or float64 for implicit]")
    ] = None,
    weld: Weld = None,
    max_nodes: MaxNodes = None,
) -> int:
    """Let a mesh hang or fall: as a soft body if it has volume cells, and as cloth if not.

    Panels with stitches are sewn on the --collider, and settle there before it moves.
    """
    from .exports import Files
    from .garments import GarmentFlags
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
        "order": order,
        "stretch": stretch,
        "bend": bend,
        "fabric": fabric,
        "grain": grain,
        "strain_limit": strain_limit,
        "pressure": pressure,
        "wind": wind,
        "tethers": tethers or None,
    }
    obstacles = Obstacles(
        ground=ground,
        spheres=sphere or [],
        files=collider or [],
        fps=collider_fps,
        self_collision=self_collision,
        friction=friction,
    )
    garment = GarmentFlags(
        stitches=stitches,
        sew=parse_seconds(sew, "--sew"),
        settle=parse_seconds(settle, "--settle"),
        pattern=pattern,
    )
    scene_flags = SceneFlags(
        fps=fps,
        pin=pin,
        scale=scale,
        up=value_of(up),
        obstacles=obstacles,
        garment=garment,
        material={name: value for name, value in material.items() if value is not None},
        weld=parse_weld(weld),
        max_nodes=max_nodes,
    )
    method = Method(
        solver=value_of(solver),
        is_static=static,
        tolerance=tolerance,
        substeps=substeps,
        iterations=iterations,
        damping=damping,
        device=device.value,
        dtype=value_of(dtype),
    )
    files = Files(
        outputs=output or [],
        checkpoint=checkpoint,
        resume=resume,
        show=value_of(show),
        with_fields=fields,
        with_colliders=with_collider,
        with_preroll=with_preroll,
        render_mesh=render_mesh,
    )
    return run(file, frames, scene_flags, method, files)
