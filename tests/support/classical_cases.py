"""Seeded random nodes of ai.onnx.ml, and of the two com.microsoft operators that go with them."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import numpy_helper

from operator_cases import Case, Draw

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
WORDS = ["fig", "", "Äpfel", "plum", "date", "kiwi"]
FEATURES = 3


def ml(op_type: str, *inputs: Any, outputs: int = 1, version: int = 3, **attributes: Any) -> Case:
    return Case(op_type, list(inputs), attributes, 18, outputs, "ai.onnx.ml", version)


def halves(d: Draw, *shape: int) -> Any:
    """Few distinct numbers, so that inputs meet thresholds."""
    return (d.integers(-3, 4, *shape) / 2).astype(np.float32)


def with_nans(d: Draw, x: Any) -> Any:
    return np.where(d.numpy.random(x.shape) < 0.2, np.nan, x).astype(x.dtype)


def words(d: Draw, *shape: int) -> Any:
    return np.array(WORDS, object)[d.integers(0, len(WORDS), *shape)]


def labels(d: Draw, count: int, integers: str = "classlabels_ints") -> dict[str, Any]:
    if d.flag():
        return {"classlabels_strings": d.sample(WORDS, count)}
    return {integers: d.sample(range(-5, 50), count)}


def grow(d: Draw, modes: list[str], depth: int = 3) -> list[dict[str, Any]]:
    """One tree's nodes, the root first. A leaf has no mode."""
    nodes: list[dict[str, Any]] = [{"depth": 0}]
    for node in nodes:
        if node["depth"] < depth and (not node["depth"] or d.random() < 0.7):
            mode = d.choice(modes)
            node |= {"mode": mode, "feature": d.randrange(FEATURES), "value": float(halves(d))}
            # ONNX Runtime lets NaN pass BRANCH_NEQ whatever this says.
            node |= {"nan": 1 if mode == "NEQ" else d.flag(), "next": (len(nodes), len(nodes) + 1)}
            nodes += [{"depth": node["depth"] + 1} for _ in range(2)]
    return nodes


def named_trees(d: Draw, prefix: str, targets: int, positive: bool = False) -> dict[str, Any]:
    """The attributes of the two older operators. Each leaf votes for every target."""
    nodes, votes = [], []
    for tree in range(d.randint(1, 4)):
        for position, node in enumerate(grow(d, MODES[:6])):
            mode = f"BRANCH_{node['mode']}" if "mode" in node else "LEAF"
            test = (node.get("feature", 0), node.get("value", 0.0), node.get("nan", 0))
            nodes.append((tree, position, mode, *test, *node.get("next", (0, 0))))
            for target in range(targets * (mode == "LEAF")):
                weight = d.uniform(0.01, 0.2) if positive else d.gauss(0, 1)
                votes.append((tree, position, target, weight))
    fields = "treeids nodeids modes featureids values missing_value_tracks_true"
    names = [f"nodes_{each}" for each in (*fields.split(), "truenodeids", "falsenodeids")]
    names += [f"{prefix}_{each}" for each in ("treeids", "nodeids", "ids", "weights")]
    lists = (*zip(*nodes, strict=True), *zip(*votes, strict=True))
    return {name: list(items) for name, items in zip(names, lists, strict=True)}


def tree_regressor(d: Draw) -> Case:
    targets, x = d.randint(1, 3), with_nans(d, halves(d, 9, FEATURES))
    attributes = named_trees(d, "target", targets)
    attributes["base_values"] = d.maybe(d.floats(targets).tolist())
    if d.random() < 0.3:
        x = x.astype(np.float64)
        for name in ("nodes_values", "target_weights", "base_values"):
            if values := attributes.pop(name):
                attributes[f"{name}_as_tensor"] = numpy_helper.from_array(np.float64(values))
    how = d.one("SUM AVERAGE MIN MAX")
    return ml("TreeEnsembleRegressor", x, n_targets=targets, aggregate_function=how, **attributes)


def tree_classifier(d: Draw) -> Case:
    classes, x = d.randint(2, 4), with_nans(d, halves(d, 9, FEATURES))
    transform = d.one("NONE LOGISTIC") if classes == 2 else d.choice(TRANSFORMS[:4])
    scores = 1 if classes == 2 else classes
    attributes = named_trees(d, "class", scores, positive=transform == "NONE")
    attributes["base_values"] = None if transform == "NONE" else d.maybe(d.floats(scores).tolist())
    attributes |= labels(d, classes, "classlabels_int64s")
    return ml("TreeEnsembleClassifier", x, outputs=2, post_transform=transform, **attributes)


def tree_ensemble(d: Draw) -> Case:
    dtype, targets = d.choice((np.float32, np.float64)), d.randint(1, 3)
    inner, roots, members, leaves = [], [], [], 0
    for _ in range(d.randint(1, 4)):
        roots.append(len(inner))
        nodes = grow(d, MODES)
        for node in nodes:
            node["at"] = len(inner) if "mode" in node else leaves
            leaves += "mode" not in node
            inner += [(node, nodes)] * ("mode" in node)
    attributes: dict[str, Any] = {}
    for side, name in enumerate(("true", "false")):
        children = [nodes[node["next"][side]] for node, nodes in inner]
        attributes[f"nodes_{name}nodeids"] = [child["at"] for child in children]
        attributes[f"nodes_{name}leafs"] = [int("mode" not in child) for child in children]
    splits = [node for node, _ in inner]
    for node in splits:
        # ONNX Runtime needs members that are whole and not negative.
        members += [*d.sample(range(3), 2), np.nan] * (node["mode"] == "MEMBER")
    tensors = {
        "nodes_modes": np.uint8([MODES.index(node["mode"]) for node in splits]),
        "nodes_splits": dtype([node["value"] for node in splits]),
        "leaf_weights": d.floats(leaves).astype(dtype),
        "membership_values": dtype(members),
    }
    return ml(
        "TreeEnsemble",
        with_nans(d, halves(d, 9, FEATURES)).astype(dtype),
        version=5,
        n_targets=targets,
        tree_roots=roots,
        aggregate_function=d.randrange(4),
        nodes_featureids=[node["feature"] for node in splits],
        nodes_missing_value_tracks_true=[node["nan"] for node in splits],
        leaf_targetids=d.integers(0, targets, leaves).tolist(),
        **attributes,
        **{name: numpy_helper.from_array(each) for name, each in tensors.items() if each.size},
    )


def linear(d: Draw) -> Case:
    count, x = d.randint(2, 4), d.floats(5, FEATURES)
    attributes = {
        "coefficients": d.floats(count * FEATURES).tolist(),
        "intercepts": d.floats(count).tolist(),
        "post_transform": d.choice(TRANSFORMS[:4]),
    }
    if d.flag():
        return ml("LinearRegressor", x, targets=count, **attributes)
    return ml("LinearClassifier", x, outputs=2, **attributes, **labels(d, count))


def support_vectors(d: Draw) -> Case:
    classes, x = d.randint(2, 4), d.floats(5, FEATURES)
    sizes = d.sizes(classes, 2)
    count, pairs = sum(sizes), classes * (classes - 1) // 2
    attributes: dict[str, Any] = {
        "kernel_type": d.one("LINEAR POLY RBF SIGMOID"),
        "kernel_params": [d.uniform(0.1, 1), d.uniform(-1, 1), float(d.randint(2, 4))],
        "support_vectors": d.floats(count * FEATURES).tolist(),
    }
    if d.random() < 0.3:
        attributes |= {"coefficients": d.floats(count).tolist(), "rho": [d.gauss(0, 1)]}
        return ml("SVMRegressor", x, n_supports=count, one_class=d.flag(), **attributes)
    weights = d.floats((classes - 1) * count)
    weights[0] = -1
    attributes |= {"coefficients": weights.tolist(), "rho": d.floats(pairs).tolist()}
    if d.flag():
        attributes |= {"prob_a": (-d.positive(pairs)).tolist(), "prob_b": d.floats(pairs).tolist()}
    attributes |= labels(d, classes)
    return ml("SVMClassifier", x, outputs=2, vectors_per_class=sizes, **attributes)


def preparation(d: Draw) -> Case:
    x, whole, count = halves(d, 4, FEATURES), d.integers(0, 3, 4, FEATURES), d.choice((1, FEATURES))
    offsets, factors = d.floats(2, count).tolist()
    missing = {"imputed_value_floats": offsets, "replaced_value_float": np.nan}
    return d.choice(
        (
            ml("ArrayFeatureExtractor", d.choice((x, whole)), d.integers(0, FEATURES, 2)),
            ml("Binarizer", x, threshold=d.maybe(0.5)),
            ml("FeatureVectorizer", x, x[:, :2], inputdimensions=[FEATURES, 2]),
            ml("Imputer", with_nans(d, x), **missing),
            ml("Imputer", whole, imputed_value_int64s=d.sizes(count, 5, 9), replaced_value_int64=1),
            ml("Normalizer", x, norm=d.one("L1 L2")),
            ml("Normalizer", np.abs(x), norm="MAX"),
            ml("Scaler", x, offset=offsets, scale=factors),
        )
    )


def encoding(d: Draw) -> Case:
    shape = d.shape(1, 2)
    text, whole, real = words(d, *shape), d.integers(-1, 6, *shape), halves(d, *shape)
    lists = {
        "strings": d.sample(WORDS, 4),
        "int64s": d.sample(range(6), 4),
        "floats": d.sample([-1.5, -1.0, 0.0, 0.5, 1.0], 4),
    }
    inputs = {"strings": text, "int64s": whole, "floats": real}
    key, value = d.choice(list(lists)), d.choice(list(lists))
    table = {f"keys_{key}": lists[key], f"values_{value}": lists[value][::-1]}
    defaults = {"default_string": d.maybe("other"), "default_int64": d.maybe(7)}
    tensors = {
        "keys_tensor": np.array(lists["int64s"]),
        "values_tensor": np.float64(lists["floats"]),
        "default_tensor": np.float64([9]),
    }
    categories = {"cats_strings": lists["strings"], "cats_int64s": lists["int64s"]}
    return d.choice(
        (
            ml("LabelEncoder", inputs[key], version=d.choice((2, 4)), **table),
            ml("LabelEncoder", text, version=1, classes_strings=lists["strings"], **defaults),
            ml("LabelEncoder", whole, version=1, classes_strings=lists["strings"], **defaults),
            ml(
                "LabelEncoder",
                whole,
                version=4,
                **{name: numpy_helper.from_array(each) for name, each in tensors.items()},
            ),
            ml("CategoryMapper", d.choice((text, whole)), **categories, **defaults),
            ml("OneHotEncoder", text, cats_strings=lists["strings"]),
            ml("OneHotEncoder", d.choice((whole, np.abs(real))), cats_int64s=lists["int64s"]),
        )
    )


def tokens(d: Draw) -> Case:
    shape = d.shape(1, 2)
    lines = ["".join(d.choices("abé1  ,.", k=d.randint(0, 12))) for _ in range(np.prod(shape))]
    attributes: dict[str, Any] = {"mark": d.flag(), "pad_value": "#", "mincharnum": 1}
    attributes |= d.choice(
        (
            {
                "tokenexp": d.choice(("[a-z0-9_]+", r"a|ab|\d", "[^ ]+")),
                "mincharnum": d.randint(1, 3),
            },
            {"separators": d.sample([" ", "[.]", ",+", "ab"], 2), "mincharnum": d.randint(1, 3)},
            {"tokenexp": "."},
            {"separators": [""]},
        )
    )
    x = np.array(lines, object).reshape(shape)
    return Case("Tokenizer", [x], attributes, 18, domain="com.microsoft")


def distances(d: Draw) -> Case:
    inputs = [d.floats(d.randint(1, 4), FEATURES) for _ in range(2)]
    return Case("CDist", inputs, {"metric": d.one("euclidean sqeuclidean")}, 18, 1, "com.microsoft")


FAMILIES = [tree_regressor, tree_classifier, tree_ensemble, linear, support_vectors, preparation]
FAMILIES += [encoding, tokens, distances]


def stump(x, **changes):
    attributes = {
        "n_targets": 1,
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.25, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [-3.0, 4.0],
    }
    return ml("TreeEnsembleRegressor", np.float32(x), **attributes | changes)


def numbered_stump(x, **changes):
    attributes = {
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_featureids": [0],
        "nodes_modes": numpy_helper.from_array(np.uint8([0])),
        "nodes_splits": numpy_helper.from_array(np.float32([0.25])),
        "nodes_truenodeids": [0],
        "nodes_trueleafs": [1],
        "nodes_falsenodeids": [1],
        "nodes_falseleafs": [1],
        "leaf_targetids": [0, 0],
        "leaf_weights": numpy_helper.from_array(np.float32([-3, 4])),
    }
    return ml("TreeEnsemble", np.float32(x), version=5, **attributes | changes)
