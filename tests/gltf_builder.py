"""Writes small glTF files for tests."""

import base64
import json
import struct

import numpy as np

QUAD = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], "<f4")
QUAD_FACES = np.array([[0, 1, 2], [0, 2, 3]])
TRIANGLE = QUAD[:3]
COMPONENTS = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def turn(axis, degrees):
    half = np.radians(degrees) / 2
    return [*(np.sin(half) * np.eye(3)[axis]), np.cos(half)]


class Gltf:
    def __init__(self):
        self.json = {"asset": {"version": "2.0"}}
        self.data = b""

    def add(self, kind, **item):
        self.json.setdefault(kind, []).append(item)
        return len(self.json[kind]) - 1

    def view(self, array, **extra):
        self.data += bytes(-len(self.data) % 4)
        index = self.add("bufferViews", buffer=0, byteOffset=len(self.data), byteLength=array.nbytes, **extra)
        self.data += array.tobytes()
        return index

    def accessor(self, values, dtype="float32", **extra):
        array = np.asarray(values, dtype).reshape(len(values), -1)
        shape = {"componentType": COMPONENTS[dtype], "count": len(array), "type": TYPES[array.shape[1]]}
        return self.add("accessors", bufferView=self.view(array), **shape, **extra)

    def mesh(self, positions=QUAD, faces=QUAD_FACES, attributes=None, **primitive):
        primitive["attributes"] = {"POSITION": self.accessor(positions), **(attributes or {})}
        if faces is not None:
            primitive["indices"] = self.accessor(np.ravel(faces), "uint32")
        return self.add("meshes", primitives=[primitive])

    def node(self, **node):
        return self.add("nodes", **node)

    def camera(self, lens=None, **node):
        lens = lens or {"yfov": 0.8, "znear": 0.1, "aspectRatio": 1.0}
        kind = "perspective" if "yfov" in lens else "orthographic"
        return self.node(camera=self.add("cameras", type=kind, **{kind: lens}), **node)

    def clip(self, name, *channels, interpolation="LINEAR"):
        """Each channel is (node, path, times, values). A node of None makes the path a JSON pointer."""
        samplers, targets = [], []
        for node, path, times, values in channels:
            pointer = {"path": "pointer", "extensions": {"KHR_animation_pointer": {"pointer": path}}}
            targets.append(
                {"sampler": len(samplers), "target": pointer if node is None else {"node": node, "path": path}}
            )
            samplers.append(
                {"input": self.accessor(times), "output": self.accessor(values), "interpolation": interpolation}
            )
        self.add("animations", samplers=samplers, channels=targets, **({"name": name} if name else {}))

    def save(self, path, uri=None):
        buffer = {"byteLength": len(self.data)}
        if path.suffix.lower() == ".gltf":
            buffer["uri"] = uri or "data:application/octet-stream;base64," + base64.b64encode(self.data).decode()
        text = json.dumps({"buffers": [buffer]} | self.json, indent=1).encode()
        if path.suffix.lower() == ".glb":
            text += b" " * (-len(text) % 4)
            body = (
                struct.pack("<I4s", len(text), b"JSON")
                + text
                + struct.pack("<I4s", len(self.data), b"BIN\0")
                + self.data
            )
            text = struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body
        path.write_bytes(text)
        return path


def slide(node, offset, seconds=1):
    return node, "translation", [0, seconds], [[0, 0, 0], offset]
