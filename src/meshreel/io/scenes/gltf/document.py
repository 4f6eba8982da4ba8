"""A glTF file's JSON and buffers, and its accessors as arrays."""

import base64
import json
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.config import limits
from meshreel.errors import MeshreelError, require
from meshreel.io.scenes.files import CONFINED, TEXT_PADDING, note_beside, read_beside
from meshreel.io.scenes.gltf.schema import check_types
from meshreel.scene.arrays import Floats, Ints

Json = dict[str, Any]

COMPONENTS = {5120: "<i1", 5121: "<u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_DRACO, _MESHOPT = "KHR_draco_mesh_compression", ("EXT_meshopt_compression", "KHR_meshopt_compression")
# Extensions that are read, or that change neither shape nor motion.
_UNDERSTOOD = re.compile(
    r"KHR_(mesh_quantization|animation_pointer|node_visibility)|EXT_mesh_gpu_instancing"
    r"|(KHR|EXT|MSFT)_(materials|texture|lights|xmp|techniques)(_.*)?"
)


class Document:
    def __init__(self, path: Path) -> None:
        self._path, self._confined = path, CONFINED.get()
        self.json, self._binary = _parse(path.read_bytes())
        check_types(self.json)
        self._buffers: dict[int, memoryview] = {}
        self._unpacked: dict[int, memoryview] = {}
        self._accessors: dict[int, NDArray[Any]] = {}
        self._values = 0
        version = str(self.json["asset"]["version"])
        if not version.startswith("2"):
            raise MeshreelError(f"It is glTF {version!r}. Export it as glTF 2.0.")
        for extension in self.json.get("extensionsRequired", []):
            if not _UNDERSTOOD.fullmatch(extension) and extension not in (_DRACO, *_MESHOPT):
                raise MeshreelError(
                    f"It needs the extension {extension!r}, which meshreel cannot read. Export it without that."
                )
        for item in (*self.json.get("buffers", []), *self.json.get("images", [])):
            if not item.get("uri", "data:").startswith("data:"):
                note_beside(path, item["uri"])

    def __getstate__(self) -> dict[str, Any]:
        """For the workers of a farm. Views of memory cannot be pickled, and the arrays have been read by now."""
        return vars(self) | {"_binary": bytes(self._binary), "_buffers": {}, "_unpacked": {}, "_accessors": {}}

    def item(self, kind: str, index: object) -> Json:
        items = self.json.get(kind, [])
        if type(index) is not int or not 0 <= index < len(items):
            raise ValueError(f"it refers to {kind}[{index!r}], but has {len(items)}")
        return dict(items[index])

    def reserve(self, values: int) -> None:
        """Count numbers before they are allocated: a few bytes of JSON can ask for any amount."""
        self._values += values
        if self._values > limits.SCENE_VALUES:
            raise MeshreelError(
                f"It holds over {limits.SCENE_VALUES:,} numbers, which is the limit. Simplify the scene."
            )

    def floats(
        self, index: int, width: int | None = None, rows: Ints | slice = slice(None), *, lenient: bool = False
    ) -> Floats:  # [count, width]
        stored = self._accessor(index, width)[rows]
        self.reserve(stored.size)
        if not np.isfinite(stored).all():
            if not lenient:
                raise ValueError(f"accessor {index} holds NaN or infinity")
            stored = np.where(np.isfinite(stored), stored, 0)
        if self.item("accessors", index).get("normalized") and stored.dtype.kind in "iu":
            return np.maximum(stored / np.iinfo(stored.dtype).max, -1)
        return stored.astype(np.float64)

    def integers(self, index: int, width: int, rows: Ints | slice = slice(None)) -> Ints:  # [count, width]
        stored = self._accessor(index, width)[rows]
        if stored.dtype.kind != "u":
            raise ValueError(f"accessor {index} should hold unsigned integers")
        self.reserve(stored.size)
        return stored.astype(np.int64)

    def _accessor(self, index: int, width: int | None) -> NDArray[Any]:
        accessor = self.item("accessors", index)
        shape = (_whole(accessor["count"]), WIDTHS[accessor["type"]])
        if width not in (None, shape[1]):
            raise ValueError(f"accessor {index} has {shape[1]} components where {width} are needed")
        if index not in self._accessors:
            dtype = COMPONENTS[accessor["componentType"]]
            dense = self._read(accessor, dtype, shape) if "bufferView" in accessor else None
            if dense is None or "sparse" in accessor:
                self.reserve(shape[0] * shape[1])
                dense = np.zeros(shape, dtype) if dense is None else dense.copy()
            if changes := accessor.get("sparse"):
                count, where = _whole(changes["count"]), changes["indices"]
                rows = self._read(where, COMPONENTS[where["componentType"]], (count, 1))[:, 0]
                dense[rows] = self._read(changes["values"], dtype, (count, shape[1]))
            self._accessors[index] = dense
        return self._accessors[index]

    def _read(self, place: Json, dtype: str, shape: tuple[int, int]) -> NDArray[Any]:
        view = self.item("bufferViews", place["bufferView"])
        data, offset = self._view(place["bufferView"]), _whole(place.get("byteOffset", 0))
        size = np.dtype(dtype).itemsize
        stride = _whole(view.get("byteStride", 0)) or size * shape[1]
        if offset + stride * (shape[0] - 1) + size * shape[1] > len(data):
            raise ValueError(f"an accessor runs past the end of bufferViews[{place['bufferView']}]")
        return np.ndarray(shape, dtype, data, offset, (stride, size))

    def _buffer(self, index: int) -> memoryview:
        buffer = self.item("buffers", index)
        if index not in self._buffers:
            data = (
                self._fetch(buffer["uri"], "buffer", _whole(buffer["byteLength"])) if "uri" in buffer else self._binary
            )
            if len(data) < buffer["byteLength"]:
                name = buffer.get("uri", "data:")
                which = "Its buffer" if name.startswith("data:") else f"Its buffer {name!r}"
                raise MeshreelError(
                    f"{which} is cut short: {len(data):,} of {buffer['byteLength']:,} bytes. Copy it again."
                )
            self._buffers[index] = data
        return self._buffers[index]

    def _fetch(self, uri: str, kind: str, most: int = limits.FILE_BYTES) -> memoryview:
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(uri.partition(",")[2]))
        return memoryview(read_beside(self._path, uri, kind, most, self._confined))

    def image(self, index: int | None) -> bytes:
        image = self.item("images", index)
        return bytes(self._fetch(image["uri"], "texture") if "uri" in image else self._view(image["bufferView"]))

    def _view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        packed = next((view["extensions"][name] for name in _MESHOPT if name in view.get("extensions", {})), None)
        start, length = _whole((packed or view).get("byteOffset", 0)), _whole((packed or view)["byteLength"])
        data = self._buffer((packed or view)["buffer"])[start : start + length]
        if packed and index not in self._unpacked:
            require("meshopt", "Reading meshopt compression", "compressed")
            import meshopt

            count, stride = _whole(packed["count"]), _whole(packed["byteStride"])
            self.reserve(count * stride // 4)
            rows = meshopt.decode_gltf_buffer(bytes(data), count, stride, packed["mode"], packed.get("filter"))
            self._unpacked[index] = memoryview(rows.tobytes())
        return self._unpacked.get(index, data)

    def expand_draco(self, primitive: Json) -> None:
        """Fill a primitive's accessors from its Draco stream, if it has one."""
        if not (packed := primitive.get("extensions", {}).get(_DRACO)):
            return
        require("DracoPy", "Reading Draco compression", "compressed")
        import DracoPy

        data = bytes(self._view(packed["bufferView"]))
        try:
            mesh = DracoPy.decode(data)
            faces, arrays = mesh.faces, {attribute["unique_id"]: attribute["data"] for attribute in mesh.attributes}
        except Exception as error:  # its errors share no base
            raise ValueError(f"the Draco data in bufferViews[{packed['bufferView']}] cannot be decoded") from error
        decoded = {primitive["attributes"][name]: arrays[number] for name, number in packed["attributes"].items()}
        primitive.setdefault("indices", len(self.json["accessors"]))
        if primitive["indices"] == len(self.json["accessors"]):
            self.json["accessors"].append({"type": "SCALAR"})
        primitive["mode"], decoded[primitive["indices"]] = 4, np.asarray(faces, np.uint32).reshape(-1, 1)
        for index, array in decoded.items():
            self._accessors[index] = array.reshape(len(array), WIDTHS[self.item("accessors", index)["type"]])
            self.json["accessors"][index]["count"] = len(array)


def _whole(value: object) -> int:
    if not isinstance(value, int | float) or value < 0 or value != int(value):
        raise ValueError(f"{value!r} is not a count or an offset")
    return int(value)


def _parse(data: bytes) -> tuple[Json, memoryview]:
    """The JSON and the binary chunk. The content tells GLB from text, whatever the file's ending."""
    chunks = {b"JSON": memoryview(data)}
    if data.startswith(b"glTF"):
        version, length = struct.unpack_from("<II", data.ljust(12, b"\xff"), 4)
        if length > len(data):
            raise MeshreelError(f"It is cut short after {len(data):,} bytes. Copy or export it again.")
        if version != 2:
            raise MeshreelError(f"It is glTF {version}. Export it as glTF 2.0.")
        chunks, offset = {}, 12
        while offset + 8 <= length and len(chunks) < 2:
            size, kind = struct.unpack_from("<I4s", data, offset)
            chunks[kind] = memoryview(data)[offset + 8 : offset + 8 + size]
            offset += 8 + size
    try:
        raw = bytes(chunks[b"JSON"])
        text = raw.decode(json.detect_encoding(raw)).rstrip(TEXT_PADDING.decode())
        return json.loads(text), chunks.get(b"BIN\0", memoryview(b""))
    except ValueError as error:
        raise MeshreelError(f"It is not glTF, or is cut short ({error}). Export it again as glTF 2.0.") from error
