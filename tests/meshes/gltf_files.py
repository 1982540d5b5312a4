"""Small glTF files, built in the tests that read them."""

import base64
import json

import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from colorsweep.meshes import load
from colorsweep.meshes.formats.gltf import read_animation
from colorsweep.meshes.formats.source import Source

TRIANGLE = np.array([[1.0, 0, 0], [0, 2, 0], [0, 0, 3]])
COMPONENTS = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "float32": 5126}
TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
X, Y, Z = np.eye(3)


class File:
    """A glTF file under construction. It starts with one node, which shows TRIANGLE."""

    def __init__(self, folder):
        self.path = folder / "a.gltf"
        self.data = b""
        self.tree = {"asset": {"version": "2.0"}, "accessors": [], "bufferViews": [], "animations": []}
        self.primitive = {"attributes": {"POSITION": self.accessor(TRIANGLE)}}
        self.meshes = [{"primitives": [self.primitive]}]
        self.nodes = [{"mesh": 0}]

    def view(self, array):
        self.tree["bufferViews"].append(
            {"buffer": 0, "byteOffset": len(self.data), "byteLength": array.nbytes}
        )
        self.data += array.tobytes() + bytes(-array.nbytes % 4)
        return len(self.tree["bufferViews"]) - 1

    def declare(self, **accessor):
        self.tree["accessors"].append({"componentType": 5126, "type": "VEC3", **accessor})
        return len(self.tree["accessors"]) - 1

    def accessor(self, values, dtype="float32", **more):
        array = np.array(values, dtype)
        more |= {"componentType": COMPONENTS[dtype], "type": TYPES[array[0].size], "count": len(array)}
        return self.declare(bufferView=self.view(array), **more)

    def sparse(self, count, rows, values):
        indices = {"bufferView": self.view(np.uint8(rows)), "componentType": 5121}
        values = {"bufferView": self.view(np.float32(values))}
        return self.declare(count=count, sparse={"count": len(rows), "indices": indices, "values": values})

    def morph(self, *offsets):
        """Add targets that each move the whole triangle."""
        self.primitive["targets"] = [{"POSITION": self.accessor([offset] * 3)} for offset in offsets]

    def skin(self, nodes, joints=(0, 0, 0, 0), weights=(1, 0, 0, 0), **skin):
        """Bind all three vertices alike."""
        self.nodes[0]["skin"] = 0
        self.tree["skins"] = [{"joints": nodes, **skin}]
        self.primitive["attributes"]["JOINTS_0"] = self.accessor([joints] * 3, "uint8")
        self.primitive["attributes"]["WEIGHTS_0"] = self.accessor([weights] * 3)

    def animate(self, node, path, times, values, interpolation="LINEAR", name=None, **storage):
        """Add an animation of one channel, and return the channel's target."""
        sampler = {"input": self.accessor(times), "output": self.accessor(values, **storage)}
        target = {"node": node, "path": path}
        self.tree["animations"].append(
            {
                "name": name,
                "samplers": [sampler | {"interpolation": interpolation}],
                "channels": [{"sampler": 0, "target": target}],
            }
        )
        return target

    def written(self):
        buffers = [{"uri": "data:application/gltf-buffer;base64," + base64.b64encode(self.data).decode()}]
        self.path.write_text(
            json.dumps({"buffers": buffers, "meshes": self.meshes, "nodes": self.nodes} | self.tree)
        )
        return self.path

    def load(self, **options):
        return load(self.written(), **options)

    def play(self):
        return read_animation(Source(self.written(), 1000))


def assert_at(points, *copies):
    assert_allclose(points, np.concatenate(copies), atol=2e-6)


def turn(degrees):
    return Rotation.from_euler("z", degrees, degrees=True)
