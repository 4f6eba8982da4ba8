"""Writes a small text FBX, in centimetres: a strip on two bones, with a blend shape and a camera."""

SECOND = 46186158000


def array(name, values):
    return f"{name}: *{len(values)} {{\n a: {','.join(map(str, values))}\n}}\n"


def node(kind, number, name, subtype, body="", **properties):
    lines = "".join(f'P: "{k.replace("_", " ")}", "", "", "A",{",".join(map(str, v))}\n' for k, v in properties.items())
    return f'{kind}: {number}, "{kind}::{name}", "{subtype}" {{\nProperties70: {{\n{lines}}}\n{body}}}\n'


def shift(y):
    return [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, y, 0, 1]


def text_fbx(*, mesh=True, keys=(), prefix="mixamorig:", size=100, start=0, more=(), program="", **camera):
    """Each of `keys` is (object, property, channel, first value, value a second later), or has one value, at 0.

    Each of `more` is an object's text, or a link as (child, parent) or (child, parent, property).
    """
    objects = [
        node("Model", 1, f"{prefix}Hips", "LimbNode"),
        node("Model", 2, f"{prefix}Spine", "LimbNode", Lcl_Translation=(0, size, 0)),
        node("Model", 8, "Shot", "Camera", Lcl_Translation=(0, 100, 500), Lcl_Rotation=(0, 90, 0)),
        node(
            "NodeAttribute",
            9,
            "",
            "Camera",
            ApertureMode=[3],
            FocalLength=[25.4],
            FilmWidth=[2],
            FilmHeight=[1],
            **camera,
        ),
    ]
    links = [(1, 0), (2, 1), (8, 0), (9, 8)]
    if mesh:
        strip = [value * size for y in range(3) for x in (0, 1) for value in (x, y, 0)]
        polygons = array("Vertices", strip) + array("PolygonVertexIndex", [0, 1, 3, -3, 2, 3, 5, -5])
        objects += [node("Model", 3, "Body", "Mesh"), node("Geometry", 4, "", "Mesh", polygons)]
        objects += [node("Deformer", 5, "", "Skin"), node("Deformer", 10, "", "BlendShape")]
        for number, vertices, y in ((6, [0, 1], 0), (7, [2, 3, 4, 5], size)):
            weights = array("Indexes", vertices) + array("Weights", [1] * len(vertices))
            binds = array("Transform", shift(-y)) + array("TransformLink", shift(y))
            objects.append(node("Deformer", number, "", "Cluster", weights + binds))
        objects.append(
            node("Deformer", 11, "Dent", "BlendShapeChannel", array("FullWeights", [100]), DeformPercent=[0])
        )
        objects.append(node("Geometry", 12, "Dent", "Shape", array("Indexes", [0]) + array("Vertices", [0, 0, size])))
        links += [(3, 0), (4, 3), (5, 4), (6, 5), (7, 5), (1, 6), (2, 7), (10, 4), (11, 10), (12, 11)]
    for number, name in ((20, "Take 001"), (30, "mixamo.com")):
        objects += [node("AnimationStack", number, name, ""), node("AnimationLayer", number + 1, "Base", "")]
        links.append((number + 1, number))
    objects += [part for part in more if isinstance(part, str)]
    links += [part for part in more if isinstance(part, tuple)]
    lines = [f'C: "OP",{a},{b}, "{name[0]}"' if name else f'C: "OO",{a},{b}' for a, b, *name in links]
    for index, (target, name, channel, *values) in enumerate(keys):
        holder, curve = 100 + 2 * index, 101 + 2 * index
        times = [start * SECOND, (start + 1) * SECOND] if len(values) == 2 else [0]
        body = array("KeyTime", times) + array("KeyValueFloat", values)
        body += (
            array("KeyAttrFlags", [4]) + array("KeyAttrDataFloat", [0] * 4) + array("KeyAttrRefCount", [len(values)])
        )
        objects += [node("AnimationCurveNode", holder, "", ""), node("AnimationCurve", curve, "", "", body)]
        lines += [
            f'C: "OO",{holder},31',
            f'C: "OP",{holder},{target}, "{name}"',
            f'C: "OP",{curve},{holder}, "d|{channel}"',
        ]
    header = "; FBX 7.4.0 project file\nFBXHeaderExtension: {\nFBXVersion: 7400\n"
    application = f'P: "Original|ApplicationName", "KString", "", "", "{program}"\n'
    header += 'SceneInfo: "", "" {\nProperties70: {\n' + application + "}\n}\n}\n"
    header += 'GlobalSettings: {\nProperties70: {\nP: "UnitScaleFactor", "double", "Number", "",1\n}\n}\n'
    return header + "Objects: {\n" + "".join(objects) + "}\nConnections: {\n" + "\n".join(lines) + "\n}\n"
