"""Writes the seeds of each fuzz target to FOLDER/TARGET."""

import io
import json
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import safetensors.numpy
from onnx import TensorProto, helper

import child_answers as answers
import classical_cases
import fused_cases
import manual
import operator_cases

_DTYPES = ("<f4", ">f8", "<f2", "i1", ">u2", "<i8", "?", "<c8", "S3", "<U2")

# What the random nodes lack: inputs to make up, control flow, functions and sequences.
_GRAPHS = (
    """g (float[b,s,4] x, int64[b,s] input_ids, int64[b,s] attention_mask) => (float[b,s,4] y)
    <float[3,4] table = {1,2,3,4,5,6,7,8,9,0,1,2}, int64[1] last = {-1}, float half = {0.5}> {
      e = Gather(table, input_ids)  h = Add(x, e)  t = Transpose<perm=[0,2,1]>(h)
      a = MatMul(h, t)  m = Cast<to=1>(attention_mask)  u = Unsqueeze(m, last)  w = Mul(a, u)
      p = Softmax<axis=-1>(w)  o = MatMul(p, h)  n = Shape(x)  r = Reshape(o, n)  y = Mul(r, half)
    }""",
    """g (float[n,2] x, bool c) => (float[n,2] y, float[3,n,2] all) <int64 count = {3}> {
      f = If(c) <then_branch = t () => (float[n,2] a) { a = Relu(x) },
                 else_branch = e () => (float[n,2] b) { b = Neg(x) }>
      y, all = Loop(count, "", f) <body = l (int64 i, bool go, float[n,2] v)
          => (bool on, float[n,2] next, float[n,2] kept) {
        on = Identity(go)  next = local.Scale<by=2.0>(v)  kept = Add(next, x) }>
    }
    <domain: "local", opset_import: ["": 21]>
    Scale<by>(a) => (b) { k = Constant<value_float: float = @by>()  b = Mul(a, k) }""",
    """g (float[3,2] x, float16[2] start) => (float[2] sum, float[3,2] rows, float[?,2] joined) {
      wide = Cast<to=1>(start)
      sum, rows = Scan(wide, x) <num_scan_inputs=1, body = s (float[2] a, float[2] b)
          => (float[2] c, float[2] d) { c = Add(a, b)  d = Tanh(c) }>
      parts = SplitToSequence(rows)  more = SequenceInsert(parts, x)
      mapped = SequenceMap(more) <body = m (float[?,2] p) => (float[?,2] q) { q = Abs(p) }>
      some = Optional(mapped)  again = OptionalGetElement(some)
      joined = ConcatFromSequence<axis=0>(again)
    }""",
    """g (string[2] s) => (string[2,?] words, int64[2] n, bool[2] same, float[2] f)
    <string[2] t = {"a b", "1.5"}> {
      c = StringConcat(s, t)  words, n = StringSplit<delimiter=" ">(c)
      same = RegexFullMatch<pattern="(a|b)+\\\\s?[^x]{1,2}">(t)  f = Cast<to=1>(t)
    }""",
    """g (map(string, float) row, map(int64, float) sparse, string[1,1] city)
        => (int64[1] label, seq(map(int64, float)) chances) {
      v = ai.onnx.ml.DictVectorizer<string_vocabulary=["b", "a"]>(row)
      c = ai.onnx.ml.CastMap<map_form="SPARSE", max_map=2>(sparse)
      s = ai.onnx.ml.Scaler<offset=[1.0, 2.0], scale=[2.0, 0.5]>(c)
      hot = ai.onnx.ml.OneHotEncoder<cats_strings=["x", "y"], zeros=0>(city)
      h = Flatten(hot)  all = Concat<axis=1>(v, s, h)
      label, p = ai.onnx.ml.TreeEnsembleClassifier<classlabels_int64s=[3, 5],
        nodes_treeids=[0,0,0,0,0], nodes_nodeids=[0,1,2,3,4], nodes_featureids=[2,4,0,0,0],
        nodes_modes=["BRANCH_LT", "BRANCH_LEQ", "LEAF", "LEAF", "LEAF"],
        nodes_values=[1.0,0.5,0.0,0.0,0.0], nodes_missing_value_tracks_true=[1,0,0,0,0],
        nodes_truenodeids=[1,3,0,0,0], nodes_falsenodeids=[2,4,0,0,0], class_treeids=[0,0,0],
        class_nodeids=[2,3,4], class_ids=[0,0,0], class_weights=[0.1,0.5,0.9]>(all)
      chances = ai.onnx.ml.ZipMap<classlabels_int64s=[3, 5]>(p)
    }""",
)

# Models of one node, each with a result of the worker that fits it.
_PAIR = answers.parcel(np.ones(2, np.float32))
_RESULTS = (
    ("g (float[2] x) => (float[2] y) { y = Relu(x) }", _PAIR),
    ("g (float[n] x) => (float[n] y) { y = Neg(x) }", answers.parcel(np.ones(1100, np.float32))),
    ("g (float[2] x) => (int64[1] y) { y = ArgMax(x) }", answers.parcel([1])),
    ("g (float[2] x) => (string[2] y) { y = Cast<to=8>(x) }", answers.parcel(["1", "2.5"])),
    (
        "g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x, x) }",
        answers.parcel(items=[_PAIR, _PAIR]),
    ),
    (
        """g (float[1,2] x) => (seq(map(int64, float)) y) {
          y = ai.onnx.ml.ZipMap<classlabels_int64s=[3, 5]>(x) }""",
        answers.parcel(np.ones((1, 2), np.float32), items=[answers.parcel([3, 5])]),
    ),
)
_PASSES = "GraphTransformer ConstantFolding modified: 1\nGraphTransformer Fusion modified: 0\n"
_PLACEMENTS = (
    " All nodes placed on [XnnpackExecutionProvider]. Number of nodes: 1\n",
    " Node(s) placed on [CPUExecutionProvider]. Number of nodes: 1\n  Relu (y)\n  Memcpy ()\n",
)
_OF_KERNELS = ("op_name", "node_index", "provider", "input_type_shape", "output_type_shape")
_LINES = (
    "run m --dim x=1x3x8 --dim 'y=[2, 3]' --memory 1.5GiB --timeout 2m --seed 3 -v2 --no-json -- -",
    "run m --provider tensorrt,cuda:1,cpu --provider-option cuda:a=b --runtime-option session.a=1",
    "sbs a b --threshold 2% --atol 1e-4 --mean 0.5,1/2 --bound y:top1=99% --read-as y=logits",
    "extract m -o n --type 'x=float32[batch,3,?]'",
    "'(past + 2*n) // 4 - z' '[[1, 2.5], [3, -4e2]]' True,False 1,2 '[\"a\", \"b\"]' nan",
)


def _written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def _arrays():
    arrays = [np.arange(6).reshape(2, 3).astype(dtype) for dtype in _DTYPES]
    return [*arrays, np.asfortranarray(arrays[0]), np.float32(1), np.zeros((0, 2))]


def _npy():
    write = np.lib.format.write_array
    return [
        _written(lambda file, a=array, v=1 + index % 3: write(file, np.asarray(a), (v, 0)))
        for index, array in enumerate(_arrays())
    ]


def _zip():
    return [
        _written(lambda file, s=save, a=array: s(file, x=a, y=np.ones(2)))
        for save in (np.savez, np.savez_compressed)
        for array in _arrays()[::4]
    ]


def _safetensors():
    tensors = {f"t{name}": np.arange(6).astype(name) for name in ("f4", "f2", "i8", "?", "u1")}
    return [safetensors.numpy.save({name: tensors[name]}) for name in tensors] + [
        safetensors.numpy.save(tensors, {"format": "pt"})
    ]


def _json():
    value = {"w\u00e9\U0001f600\n": {"mean": -1e-3, "std": np.nan, "max": np.inf}, "s": [[], None]}
    texts = json.dumps(value), json.dumps([True, value], ensure_ascii=False, indent=1)
    return [text.encode(encoding) for text in texts for encoding in ("utf-8", "utf-8-sig")]


def _every_type():
    """Weights in typed fields, sparse, external and large enough to be lightened."""
    weights = [
        helper.make_tensor(f"w{kind}", kind, [2], [b"a", b""] if name == "STRING" else [1, 1])
        for name, kind in TensorProto.DataType.items()
        if kind
    ]
    weights.append(helper.make_tensor("large", TensorProto.INT4, [4100], bytes(range(205)) * 10, 1))
    weights.append(TensorProto(name="outside", data_type=1, dims=[2], data_location=1))
    weights[-1].external_data.add(key="location", value="data")
    places = helper.make_tensor("places", TensorProto.INT64, [2], [0, 3])
    sparse = helper.make_sparse_tensor(helper.make_tensor("s", 1, [2], [1, 2]), places, [2, 2])
    nodes = [helper.make_node("Identity", [w.name], [f"{w.name}.y"]) for w in weights[:-1]]
    nodes.append(helper.make_node("Constant", [], ["c"], sparse_value=sparse))
    outputs = [onnx.ValueInfoProto(name=node.output[0]) for node in nodes]
    graph = helper.make_graph(nodes, "g", [], outputs, weights, sparse_initializer=[sparse])
    return helper.make_model(graph)


def _parsed(text):
    header = '<ir_version: 10, opset_import: ["": 21, "local": 1, "ai.onnx.ml": 3]>\n'
    return onnx.parser.parse_model(header + text)


def _graphs():
    models = [_parsed(text) for text in _GRAPHS]
    for model in models:
        for index, node in enumerate(model.graph.node):
            node.name = f"/layers.{index // 3}/{node.op_type}"
            node.metadata_props.add(key="namespace", value=f"layers.{index // 3}: Layer")
    return [model.SerializeToString() for model in (*models, _every_type())]


def _nodes(count):
    families = operator_cases.FAMILIES + fused_cases.FAMILIES + classical_cases.FAMILIES
    cases = [family(operator_cases.Draw(seed)) for family in families for seed in range(count)]
    return [case.model().SerializeToString() for case in cases]


def _session(model, **settings):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    for name, value in settings.items():
        setattr(options, name, value)
    return onnxruntime.InferenceSession(model, options)


def _ort(scratch):
    path = scratch / "model.ort"
    contents = []
    for model in _graphs()[:2] + [_parsed(text).SerializeToString() for text, _ in _RESULTS]:
        _session(model, optimized_model_filepath=str(path))
        contents.append(path.read_bytes())
    return contents


def _profile(scratch):
    ids, x = np.ones((1, 2), np.int64), np.ones((2, 2), np.float32)
    feeds = [{"x": np.ones((1, 2, 4), np.float32), "input_ids": ids, "attention_mask": ids}]
    feeds.append({"x": x, "c": np.array(True)})
    contents = []
    for model, inputs in zip(_graphs(), feeds, strict=False):
        session = _session(model, enable_profiling=True, profile_file_prefix=str(scratch / "run"))
        session.run(None, inputs)
        events = json.loads(Path(session.end_profiling()).read_text())
        # Without the machine's own numbers, the seeds are the same each time.
        for index, event in enumerate(events):
            event |= {"pid": 1, "tid": 1, "ts": 10 * index, "dur": 5 + index % 3 * 10}
            event["args"] = {key: event["args"][key] for key in _OF_KERNELS if key in event["args"]}
        for own, kept in ((model, events), (b"", events[-4:] * 3)):
            contents.append(struct.pack("<H", len(own)) + own + json.dumps(kept).encode())
    return contents


def _protocol():
    contents = []
    for text, result in _RESULTS:
        messages = [answers.started(), answers.results(result)]
        for listener in ("run", "sbs", "check"):
            contents.append(answers.fuzz_input(listener, messages, _parsed(text)))
    model, result = _parsed(_RESULTS[0][0]), _RESULTS[0][1]
    for failure in (
        answers.response(outcome=answers.REFUSED, text="No Op registered for Relu ('y')"),
        answers.response(outcome=answers.FAILED, text="no locale", lacks="a locale"),
        answers.response(outcome=answers.OVER_BUDGET, exits=1),
        answers.response(outcome=answers.SHORT_OF_RESOURCES, exits=1, refused=2**30),
        answers.results(result, times=[5, 6], log=_PASSES, profile="run.json"),
    ):
        for listener in ("run", "check"):
            contents.append(answers.fuzz_input(listener, [answers.started(), failure], model))
    contents.append(answers.fuzz_input("run", [answers.started(version="9" * 20)], model))
    for log in _PLACEMENTS:
        messages = [answers.started("xnnpack"), answers.results(result, placements=log)]
        contents.append(answers.fuzz_input("provider", messages, model))
    sample = answers.sample(np.ones((1, 2), np.float32), place=":1", notes=["a"], decimals=2)
    conversations = {
        "run": [answers.started(), answers.results(result)],
        "black box": [answers.fields("ran", "1.0", "", "run"), answers.fields("ran", "", "0.1")],
        "decoder": [*sample, b'{"problem": "a", "caption": "b"}', b'{"end": 1}', b'{"refusal": 1}'],
    }
    for listener, messages in conversations.items():
        own = model if listener == "run" else None
        contents.append(answers.fuzz_input(listener, messages, own))
        contents.append(answers.fuzz_input(listener, [], own, answers.framed(messages)))
    return contents


def _text():
    """The first command of each page of the manual, and what those lack."""
    lines = [lines[0] for page in manual.PAGES if (lines := manual.lines_of(page))]
    lists = [*map(manual.words_of, [*lines, *_LINES]), [_PASSES]]
    return ["\0".join(words).encode() for words in lists]


def write(folder, nodes_of_each_family=30):
    graphs = _graphs()
    models = graphs + _nodes(nodes_of_each_family)
    seeds = {"json": _json(), "npy": _npy(), "zip": _zip(), "safetensors": _safetensors()}
    seeds |= {"protobuf": graphs, "graph": models, "evaluator": models, "locator": models}
    seeds |= {"protocol": _protocol(), "text": _text()}
    with tempfile.TemporaryDirectory() as scratch:
        seeds |= {"ort": _ort(Path(scratch)), "profile": _profile(Path(scratch))}
    for target, contents in seeds.items():
        (Path(folder) / target).mkdir(parents=True, exist_ok=True)
        for index, content in enumerate(contents):
            (Path(folder) / target / f"seed-{index:04}").write_bytes(content)


if __name__ == "__main__":
    write(sys.argv[1])
