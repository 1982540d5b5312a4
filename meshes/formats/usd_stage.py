"""Opening a USD stage, finding the files behind it, and reporting USD's errors as ours."""

import contextlib
import graphlib
import re
from collections.abc import Iterator
from pathlib import Path

from pxr import Ar, Sdf, Tf, Usd, UsdUtils

from ..problems import MeshFileError
from .source import Source

MAX_PRIMS = 1_000_000


def _one_line(message: object) -> str:
    return " ".join(str(message).split())


@contextlib.contextmanager
def reading(source: Source, warns: bool = True) -> Iterator[None]:
    """Turn USD's errors into a MeshFileError, and its first warning into a MeshFileWarning.

    USD only warns of some things that change a pose, such as a missing value clip.
    """
    listener = UsdUtils.CoalescingDiagnosticDelegate()  # While it lives, USD prints nothing.
    try:
        yield
        usd_warnings = [
            _one_line(diagnostic.commentary)
            for diagnostic in listener.TakeUncoalescedDiagnostics()
            if diagnostic.diagnosticCode == Tf.TF_DIAGNOSTIC_WARNING_TYPE
        ]
    except Tf.ErrorException as error:
        try:
            cause = _one_line(error.args[0].commentary)
        except UnicodeDecodeError:  # The message quotes the file.
            source.fail("not readable as USD: it has bytes that aren't UTF-8; save it as plain UTF-8")
        match = re.search(r"(?:on line |\.usd[a]?:)(\d+)", cause, re.IGNORECASE)
        source.fail(f"not readable as USD: {cause[:200]}", line=int(match[1]) if match else None)
    except MeshFileError:
        raise
    except (ValueError, TypeError) as error:  # Bytes that aren't UTF-8, or an attribute of the wrong type.
        source.fail(f"not readable as USD: {error}")
    finally:
        del listener
    if warns and usd_warnings:
        source.warn(f"USD warns: {usd_warnings[0][:300]}")


def _check_signature(source: Source, path: Path) -> None:
    """Fail unless the file at `path`, which is `source` unpacked, starts as a USD file does."""
    with path.open("rb") as file:
        if file.read(8).startswith((b"#usda", b"#sdf", b"PXR-USDC", b"PK")):
            return
    if not source.start.startswith("#usda"):
        source.fail_as_other()
    source.fail("USD allows nothing before #usda, not even a byte-order mark; save it as plain UTF-8", line=1)


def _reload_layers(source: Source, stage: Usd.Stage) -> None:
    """Read the stage's layers from disk again, but warn of those with unsaved edits and leave them.

    The program may already hold the layers: as older copies, or with edits that must not be lost.
    """
    for layer in [layer for layer in stage.GetUsedLayers() if not layer.anonymous]:
        if layer.dirty:
            source.warn(
                f"{layer.GetDisplayName()} is open with edits that are not saved, and is read with them"
            )
        else:
            layer.Reload()


def _check_instanced_size(source: Source, stage: Usd.Stage) -> None:
    """Fail if the stage would have more than `MAX_PRIMS` prims with its instances expanded.

    Instances of instances let a few lines stand for more prims than could ever be visited.
    """
    if not stage.GetPrototypes():
        return
    prim_counts = {}
    prototypes_under = {}
    for top in [stage.GetPseudoRoot(), *stage.GetPrototypes()]:
        prims = list(Usd.PrimRange(top, Usd.PrimIsActive))
        prim_counts[top] = len(prims)
        prototypes_under[top] = [prim.GetPrototype() for prim in prims if prim.IsInstance()]
    # In this order, a prototype's count is complete before it is added to another.
    for top in graphlib.TopologicalSorter(prototypes_under).static_order():
        prim_counts[top] += sum(prim_counts[prototype] for prototype in prototypes_under[top])
    if prim_counts[stage.GetPseudoRoot()] > MAX_PRIMS:
        source.fail(f"its instances expand to more than the limit of {MAX_PRIMS:,} prims")


def open_stage(source: Source) -> Usd.Stage:
    """Return the composed stage. It stays usable after a gzipped file's temporary copy is gone."""
    with source.unpacked() as path:
        _check_signature(source, path)
        stage = Usd.Stage.Open(str(path))
        _reload_layers(source, stage)
        errors = stage.GetCompositionErrors()
        if errors:  # The geometry that they hide would be lost in silence.
            source.fail(_one_line(errors[0]))
        _check_instanced_size(source, stage)
        if path != source.path:
            # USD reads values from binary files only when they are asked for, so they are copied now.
            stage = Usd.Stage.Open(stage.Flatten())
        return stage


def _file_on_disk(resolved_path: str) -> Path:
    """Return the file that holds an asset, which for one inside a .usdz is the .usdz."""
    outer_path, _inner_path = Ar.SplitPackageRelativePathOuter(resolved_path)
    return Path(outer_path)


def bytes_on_disk(stage: Usd.Stage) -> int:
    """Return the size of all the files whose layers the stage has opened."""
    files = {_file_on_disk(layer.realPath) for layer in stage.GetUsedLayers()}
    return sum(file.stat().st_size for file in files if file.is_file())


def dependencies(source: Source) -> list[Path]:
    """Return the other files that the stage names, directly or not. A file in a .usdz counts as the .usdz."""
    with source.unpacked() as path:
        root = path.resolve()
        files = set()

        def record(layer: Sdf.Layer, dependency: UsdUtils.DependencyInfo) -> UsdUtils.DependencyInfo:
            """Add a dependency's files to `files`, and hand it back to USD unchanged."""
            # `dependencies` are the files that a pattern of texture tiles or of value clips stands for.
            for name in [dependency.assetPath, *dependency.dependencies]:
                resolved = str(Ar.GetResolver().Resolve(layer.ComputeAbsolutePath(name)))
                if not resolved and path != source.path and Path(layer.realPath).resolve() == root:
                    resolved = str(source.path.parent / name)  # USD has looked beside the temporary copy.
                files.add(_file_on_disk(resolved).resolve())
            return dependency

        # A broken layer may be in a variant that is not used. USD visits all the others before it raises, and
        # then returns nothing, which is why they are recorded on the way.
        with contextlib.suppress(Tf.ErrorException):
            UsdUtils.ComputeAllDependencies(Sdf.AssetPath(str(path.absolute())), record)
    return sorted(file for file in files - {source.path.resolve()} if file.is_file())
