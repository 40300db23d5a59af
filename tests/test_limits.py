"""What passes a limit is refused in one line, with little time and memory."""

import json
import resource
import struct
import zlib

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from builder import Graph
from command import INSTALLED, call, refusal

GIGABYTE = 2**30


def capped(kind=resource.RLIMIT_DATA):
    def cap():
        resource.setrlimit(kind, (GIGABYTE, GIGABYTE))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    # Sanitizers reserve more address space than the cap allows.
    return {"program": INSTALLED, "preexec_fn": cap}


def field(number, payload):
    encoded = bytearray()
    for value in (number << 3 | 2, len(payload)):
        while value >= 0x80:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded) + payload


def plain(shape=(1,), inputs=1):
    g = Graph()
    return g.model(g.Sum(*(g.input(f"x{i}", shape) for i in range(inputs))))


def with_graph_fields(fields):
    """Protobuf merges a second graph into the first."""
    return plain().SerializeToString() + field(7, fields)


def nested_graphs():
    graph = b""
    for _ in range(70):
        graph = field(1, field(5, field(6, graph)))
    return with_graph_fields(graph)


def calling(bodies, **attributes):
    """Calls the first of the functions F0, F1, ..., which have these nodes."""
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    functions = [
        helper.make_function("local", f"F{i}", ["a"], ["b"], nodes, opsets)
        for i, nodes in enumerate(bodies)
    ]
    g = Graph()
    return g.model(g.F0(g.input("x", [1]), domain="local", **attributes), functions=functions)


def chain(levels, calls, name=""):
    pairs = ["ab"] if calls == 1 else ["ac", "cb"]
    bodies = [
        [helper.make_node(f"F{i + 1}", [a], [b], name, domain="local") for a, b in pairs]
        for i in range(levels)
    ]
    return calling([*bodies, [helper.make_node("Relu", ["a"], ["b"])]])


def branching(inputs):
    """An If whose two branches are both the function's attribute."""
    node = helper.make_node("If", inputs, ["b"])
    for name in ("then_branch", "else_branch"):
        node.attribute.add(name=name, ref_attr_name="body", type=AttributeProto.GRAPH)
    return node


def doubling_arguments():
    twice = helper.make_graph([branching(["a"])], "twice", [], [])
    bodies = [
        [helper.make_node(f"F{i + 1}", ["a"], ["b"], domain="local", body=twice)] for i in range(40)
    ]
    return calling([*bodies, [branching(["a"])]], body=helper.make_graph([], "empty", [], []))


def default_within_itself():
    model = calling([[branching(["a"])]])
    body = helper.make_graph([branching(["a"])], "again", [], [])
    model.functions[0].attribute_proto.append(helper.make_attribute("body", body))
    return model


def many_domains():
    model = plain()
    model.opset_import.extend(helper.make_opsetid(f"d{i}", 1) for i in range(1000))
    return model


def sparse(shape, count=1):
    g = Graph()
    model = g.model(g.Sum(g.input("x", [1]), *(f"w{i}" for i in range(count))))
    for i in range(count):
        parts = (
            numpy_helper.from_array(np.ones(1, "f"), f"w{i}"),
            numpy_helper.from_array(np.int64([0])),
        )
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, shape))
    return model


def weight_of_rank(rank):
    g = Graph()
    g.initializers.append(TensorProto(name="w", data_type=1, dims=[1] * rank, raw_data=bytes(4)))
    return g.model(g.Add(g.input("x", [1]), "w"))


ALL = ("info", "print", "stats", "compare", "run", "check")
INLINING = ("print", "compare", "run", "check")
WEIGHING = ("stats", "run", "check")
RUNNING = ("run", "check")

# What makes the file, the limit that it passes, and the commands that meet that limit.
MODELS = {
    "nested graphs": (nested_graphs, "200 levels", ALL),
    "empty nodes": (
        lambda: with_graph_fields(field(1, b"") * 1_000_000),
        "32 times",
        ("print", "check"),
    ),
    "empty attributes": (
        lambda: with_graph_fields(field(1, field(5, b"") * 1_000_000)),
        "32 times",
        ("run",),
    ),
    "long list": (lambda: with_graph_fields(field(13, b"") * 10_000_001), "10000000", ("info",)),
    "nested calls": (lambda: chain(130, 1), "128 levels", INLINING),
    "doubling calls": (lambda: chain(40, 2), "10000000 nodes", INLINING),
    "fewer doubling calls": (lambda: chain(21, 2), "1.07 GB", INLINING),
    "long names of calls": (lambda: chain(16, 2, "n" * 50_000), "1.07 GB", INLINING),
    "doubling arguments": (doubling_arguments, "10000000 nodes", ("run",)),
    "default within itself": (default_within_itself, "128 levels", INLINING),
    "many domains": (many_domains, "1000 domains", INLINING),
    "huge sparse shape": (lambda: sparse([2**40, 2**40]), "1.07 GB", WEIGHING),
    "many sparse tensors": (lambda: sparse([2**26], 100), "1.07 GB", WEIGHING),
    "rank of a sparse tensor": (lambda: sparse([1] * 65), "64", WEIGHING),
    "rank of a weight": (lambda: weight_of_rank(65), "64", WEIGHING),
    "rank of an input": (lambda: plain([1] * 65), "64", RUNNING),
    "huge input": (lambda: plain([2**33]), "2^32", RUNNING),
    "many inputs": (lambda: plain([2**26], 100), "1.07 GB", RUNNING),
}


def write_model(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return path


@pytest.mark.parametrize("case", MODELS)
def test_a_model_past_a_limit(tmp_path, case):
    make, limit, commands = MODELS[case]
    path = write_model(tmp_path / "bad.onnx", make())
    for command in commands:
        result = call(command, *[path] * (2 if command == "compare" else 1), **capped())
        assert result.returncode == 2
        [line] = result.stderr.splitlines()
        assert "bad.onnx" in line
        assert f"limit of {limit}" in line


def npy_header(shape, padding=0):
    text = repr({"descr": "<f4", "fortran_order": False, "shape": shape}) + " " * padding
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(text)) + text.encode()


def archive(packed, size, copies=1):
    """A zip file whose members are all the same deflated bytes."""
    shared = struct.pack("<HHHIIII", 20, 0, 8, 0, 0, len(packed), size)
    body = b"PK\3\4" + shared + struct.pack("<HH", 5, 0) + b"x.npy" + packed
    entries = b"".join(
        b"PK\1\2\x14\0" + shared + struct.pack("<H", 9) + bytes(16) + b"%05d.npy" % i
        for i in range(copies)
    )
    end = struct.pack("<IHHIIH", 0, copies, copies, len(entries), len(body), 0)
    return body + entries + b"PK\5\6" + end


def deflated_zeros(megabytes, copies=1):
    packer, header = zlib.compressobj(wbits=-15), npy_header((megabytes << 18,))
    start = packer.compress(header) + packer.flush(zlib.Z_FULL_FLUSH)
    megabyte = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    packed = start + megabyte * megabytes + packer.flush()
    return archive(packed, len(header) + (megabytes << 20), copies)


def safetensors(header, data=b""):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(shape, size):
    return {"dtype": "U8", "shape": shape, "data_offsets": [0, size]}


TENSOR_FILES = {
    "deflate bomb": (lambda: deflated_zeros(3000), "1.07 GB"),
    "members over the same bytes": (lambda: deflated_zeros(10, 5000), "the file's size"),
    "long npy header": (lambda: npy_header((), 10_000) + bytes(4), "10000 bytes"),
    "rank in npy": (lambda: npy_header((1,) * 65) + bytes(4), "64"),
    "nested JSON": (lambda: safetensors('{"x":' + "[" * 100_000), "100 levels"),
    "empty arrays": (lambda: safetensors('{"x":[' + "[]," * 4_000_000 + "[]]}"), "4000000 values"),
    "rank in safetensors": (lambda: safetensors({"x": entry([1] * 65, 1)}, b"\0"), "64"),
    "tensors over the same bytes": (
        lambda: safetensors({name: entry([8], 8) for name in "ab"}, bytes(8)),
        "the file's size",
    ),
}


@pytest.mark.parametrize("case", TENSOR_FILES)
def test_a_file_of_tensors_past_a_limit(tmp_path, save, case):
    make, limit = TENSOR_FILES[case]
    (path := tmp_path / "bad.bin").write_bytes(make())
    line = refusal("run", save(plain()), "--inputs", path, **capped())
    assert "bad.bin" in line
    assert f"limit of {limit}" in line


def test_a_long_safetensors_header(tmp_path, save):
    with open(path := tmp_path / "bad.safetensors", "wb") as file:
        file.write(struct.pack("<Q", 100_000_001) + b"{")
        file.truncate(100_000_009)
    assert "limit of 100 MB" in refusal("run", save(plain()), "--inputs", path, **capped())


def test_a_cap_on_address_space_counts_too(save):
    assert "ulimit -v" in refusal("stats", save(sparse([2**29])), **capped(resource.RLIMIT_AS))


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_the_limit_of_a_container_counts_too(tmp_path, save, name):
    (limit := tmp_path / "cgroup" / name).parent.mkdir(parents=True)
    limit.write_text("500000000\n")
    contained = ["-rm", "sh", "-c", 'mount --bind cgroup /sys/fs/cgroup && exec "$@"', "sh"]
    if call(*contained, "true", program="unshare", cwd=tmp_path).returncode:
        pytest.skip("this machine allows no mount namespace")
    line = [*contained, INSTALLED, "stats", save(sparse([2**28]))]
    assert "0.5 GB that the container sets" in refusal(*line, program="unshare", cwd=tmp_path)


def test_a_model_large_enough_to_be_surveyed_is_read(tmp_path):
    axis = helper.make_attribute("axis", 0).SerializeToString()
    nodes = b"".join(
        field(1, b"\x0a\x02x0" + field(2, b"%x" % i) + b"\x22\x07Softmax" + field(5, axis))
        for i in range(150_000)
    )
    path = write_model(tmp_path / "large.onnx", with_graph_fields(nodes))
    assert call("info", path, **capped()).returncode == 0


def test_an_empty_cache_compresses_without_being_refused(tmp_path, save):
    np.savez_compressed(path := tmp_path / "zeros.npz", x0=np.zeros(2**20, "f"))
    assert call("run", save(plain([2**20])), "--inputs", path).returncode == 0
