"""Faults that a standard normal input of the usual size does not show, for any model.

A planter edits a node, guided by what the tensors around it held on the Gaussian inputs and on the
plausible ones. It only proposes: `plant` keeps an edit if ONNX Runtime gives the same outputs on
the first inputs and others on one of the second.
"""

import dataclasses
import itertools

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import oracle
from builder import clone, scopes

# Differences, as `gap` measures them: none at all, and one that a user would mind.
SILENT, VISIBLE = 1e-6, 1e-3
# Limits that people write down.
LEVELS = (1, 2, 4, 6, 8, 10, 16, 20, 32, 50, 64, 100, 128, 255, 1e3, 1e4, 32767, 65504, 1e6, 1e9)
LENGTHS = (4, 8, 16, 32, 64, 77, 100, 128, 256, 500, 512, 1024, 2048, 4096, 16000, 32768, 65536)
LAST = np.iinfo(np.int64).max


def gap(expected, got):
    """The largest difference in an output, relative to its largest element or to 0.01."""
    worst = 0.0
    for pair in zip(expected, got, strict=True):
        a, b = (np.asarray(each, np.float64) for each in pair)
        if a.shape != b.shape or (np.isfinite(a) != np.isfinite(b)).any():
            return np.inf
        a, b = a[np.isfinite(a)], b[np.isfinite(a)]
        worst = max(worst, np.abs(a - b).max(initial=0) / np.abs(a).max(initial=0.01))
    return float(worst)


def gap_on(session, feed, expected):
    """As `gap`; a failure is an infinite one."""
    try:
        return gap(expected, session.run(None, feed))
    except Exception:
        return np.inf


@dataclasses.dataclass
class Seen:
    """What a tensor held in one run."""

    dtype: np.dtype
    shape: tuple
    low: float
    high: float
    least: float  # the smallest magnitude
    values: np.ndarray | None  # only of a short tensor

    @classmethod
    def of(cls, array):
        extremes = (array.min(), array.max(), np.abs(array).min()) if array.size else (0, 0, 0)
        short = array.copy() if array.size <= 8 else None
        return cls(array.dtype, array.shape, *map(float, extremes), short)


def survey(model, feeds):
    """For each tensor of the main graph, what it held on each of the feeds."""
    exposed = clone(model)
    outputs = {each.name for each in model.graph.output}
    inner = [name for node in model.graph.node for name in node.output if name not in outputs]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner if name)
    session, seen = oracle.session(exposed), {}
    for feed in feeds:
        results = zip(exposed.graph.output, session.run(None, feed), strict=True)
        for name, array in (*feed.items(), *((each.name, array) for each, array in results)):
            if isinstance(array, np.ndarray):
                seen.setdefault(name, []).append(Seen.of(array))
    return seen


class Site:
    """A node of a model. An edit is recorded here, and made in a copy by `edited`."""

    def __init__(self, subject, scope, position, random):
        self.subject, self.scope, self.position, self.random = subject, scope, position, random
        self.original = subject.scopes[scope].node[position]
        self.node = onnx.NodeProto.FromString(self.original.SerializeToString())
        self.before, self.after, self.weights = [], [], []
        self.nodes = self.before  # where `add` puts a node

    def is_a(self, *op_types):
        return self.node.op_type in op_types

    def tame(self, name):
        return self.subject.seen.get(name, [])[: self.subject.tame_count]

    def wild(self, name):
        return self.subject.seen.get(name, [])[self.subject.tame_count :]

    def holds(self, name, kind):
        """Whether the tensor was seen, is no constant, and is of this kind of NumPy type."""
        seen = self.tame(name)
        return bool(seen) and seen[0].dtype.kind == kind and self.value(name) is None

    def value(self, name):
        tensor = self.subject.constants.get(name)
        return None if tensor is None else numpy_helper.to_array(tensor)

    def operand(self, index):
        return self.node.input[index] if index < len(self.node.input) else ""

    def attribute(self, name, default=None):
        found = [each for each in self.node.attribute if each.name == name]
        return helper.get_attribute_value(found[0]) if found else default

    def set(self, **attributes):
        """None removes an attribute."""
        kept = [each for each in self.node.attribute if each.name not in attributes]
        kept += [helper.make_attribute(k, v) for k, v in attributes.items() if v is not None]
        del self.node.attribute[:]
        self.node.attribute.extend(kept)
        return True

    def pick(self, choices):
        choices = list(choices)
        return choices[self.random.integers(len(choices))] if choices else None

    def limit(self, name, measure, choices=LEVELS, margin=1.3):
        """A limit that `measure` of the tensor stays under on Gaussian inputs only."""
        if not self.tame(name):
            return None
        tame, wild = (max(map(measure, each(name))) for each in (self.tame, self.wild))
        return self.pick(each for each in choices if tame * margin <= each < wild / margin)

    def growing_axes(self, name):
        """(axis, a length that only plausible inputs pass)"""
        ranks = {len(each.shape) for each in self.tame(name) + self.wild(name)}
        axes = range(ranks.pop()) if len(ranks) == 1 else ()
        limits = [(i, self.limit(name, lambda s, i=i: s.shape[i], LENGTHS, 1)) for i in axes]
        return [(axis, length) for axis, length in limits if length]

    def _name(self):
        return f"{self.original.output[0]}_{len(self.before + self.after + self.weights)}x"

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, self._name()))
        return self.weights[-1].name

    def add(self, op_type, *operands, **attributes):
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        name = self._name()
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def over_axes(self, op_type, x, axes, **attributes):
        """An operator whose axes moved from an attribute to an input at some opset."""
        if self.subject.opset >= (13 if op_type in ("ReduceSum", "Unsqueeze") else 18):
            return self.add(op_type, x, np.array(axes, np.int64), **attributes)
        return self.add(op_type, x, axes=axes, **attributes)

    def positions(self, x, axis, trailing):
        """0, 1, ... along an axis of x, followed by `trailing` axes of size 1."""
        count = self.add("Gather", self.add("Shape", x), np.int64(axis))
        shape = np.array([-1] + [1] * trailing, np.int64)
        return self.add("Reshape", self.add("Range", np.int64(0), count, np.int64(1)), shape)

    def feed(self, index, value):
        self.node.input[index] = value if isinstance(value, str) else self.constant(value)
        return True

    def follow(self, build):
        """Passes the node's first result through the nodes that `build` adds."""
        self.node.output[0], self.nodes = f"{self.original.output[0]}_raw", self.after
        build(self.node.output[0])
        self.after[-1].output[0] = self.original.output[0]
        return True

    def replace(self, result):
        """The last node that was added, whose result this is, takes the node's place."""
        assert self.before[-1].output[0] == result
        self.node = self.before.pop()
        self.node.output[0] = self.original.output[0]
        return True

    def edited(self):
        """The faulty model, and the results of the nodes that were edited or added."""
        model = clone(self.subject.model)
        scope, nodes = scopes(model)[self.scope], [*self.before, self.node, *self.after]
        del scope.node[self.position]
        for node in reversed(nodes):
            scope.node.insert(self.position, node)
        scope.initializer.extend(self.weights)
        # A converter leaves no weight that nothing reads.
        read = {name for each in scopes(model) for node in each.node for name in node.input}
        dropped = set(self.original.input) - read - {each.name for each in model.graph.input}
        for index in reversed(range(len(scope.initializer))):
            if scope.initializer[index].name in dropped:
                del scope.initializer[index]
        model.ir_version = max(model.ir_version, 4)
        return model, [name for node in nodes for name in node.output]


class Subject:
    """A model with its outputs on Gaussian (tame) and on plausible (wild) inputs."""

    def __init__(self, model, tame, wild):
        self.model, self.scopes, self.tame_count = model, scopes(model), len(tame)
        self.opset = next(each.version for each in model.opset_import if not each.domain)
        self.constants = {each.name: each for s in self.scopes for each in s.initializer}
        for node in (node for scope in self.scopes for node in scope.node):
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self.constants[node.output[0]] = node.attribute[0].t
        session = oracle.session(model)
        self.tame = [(feed, session.run(None, feed)) for feed in tame]
        self.wild = [(feed, session.run(None, feed)) for feed in wild]
        self.seen = survey(model, tame + wild) if tame else {}

    def trigger(self, candidate):
        """A plausible input that shows a difference, if no Gaussian one does."""
        try:
            session = oracle.session(candidate)
        except Exception:
            return None
        if any(gap_on(session, *each) > SILENT for each in self.tame):
            return None
        return next((each[0] for each in self.wild if gap_on(session, *each) > VISIBLE), None)


def plant(subject, planter, seed, tries=3):
    """(candidate, results of the planted nodes, trigger), or None after that many proposals."""
    random = np.random.default_rng(seed)
    places = [
        (i, j)
        for i, scope in enumerate(subject.scopes)
        for j, node in enumerate(scope.node)
        if node.op_type not in ("Constant", "If")
    ]
    sites = (Site(subject, *places[i], random) for i in random.permutation(len(places)))
    for site in itertools.islice(filter(planter, sites), tries):
        candidate, planted = site.edited()
        if trigger := subject.trigger(candidate):
            return candidate, planted, trigger
    return None


# Values


def _clip(site, x, low, high):
    bounds = {"min": low, "max": high}
    if site.subject.opset < 11:
        return site.add("Clip", x, **{k: float(v) for k, v in bounds.items() if v is not None})
    return site.add("Clip", x, *("" if v is None else np.float32(v) for v in bounds.values()))


def _magnitude(seen):
    return max(seen.high, -seen.low)


def _guess(site):
    """Tensors inside a branch are not seen, so a limit there is a guess."""
    return site.pick((6, 10, 20)) if site.scope else None


def relu_capped(site):
    if not site.is_a("Relu"):
        return False
    cap = site.limit(site.node.output[0], _magnitude) or _guess(site)
    return cap and site.replace(_clip(site, site.operand(0), 0, cap))


def clamp_added(site):
    """As a guard against overflow, or the range of a calibration."""
    result = site.node.output[0]
    cap = site.holds(result, "f") and site.limit(result, _magnitude)
    return cap and site.follow(lambda y: _clip(site, y, -cap, cap))


def input_clamped(site):
    x = site.operand(0)
    cap = x in site.subject.tame[0][0] and site.holds(x, "f") and site.limit(x, _magnitude)
    return cap and not site.is_a("Shape") and site.feed(0, _clip(site, x, -cap, cap))


def floor_added(site):
    result = site.node.output[0]
    floor = site.holds(result, "f") and site.limit(result, lambda seen: -seen.low)
    return floor and site.follow(lambda y: site.add("Max", y, np.float32(-floor)))


def clip_bound_lost(site):
    if not site.is_a("Clip", "Max", "Min") or len(site.node.input) < 2:
        return False
    index = site.pick(range(1, len(site.node.input)))
    bound, tame = site.value(site.operand(index)), site.tame(site.operand(0))
    if bound is None or bound.size != 1 or not tame:
        return False
    crossed = [each.low < bound.item() < each.high for each in tame]
    upper = index == 2 or site.is_a("Min")
    reached = any(
        each.high > bound.item() if upper else each.low < bound.item()
        for each in site.wild(site.operand(0))
    )
    far = np.full_like(bound, 3e38 if upper else -3e38) if bound.dtype.kind == "f" else None
    return far is not None and reached and not any(crossed) and site.feed(index, far)


def epsilon_changed(site):
    """Raised to what float16 holds, or lost."""
    small = site.value(site.operand(1)) if site.is_a("Add", "Max", "Clip") else None
    if small is None or small.size != 1 or not 0 < small.item() <= 1e-4:
        return False
    return site.feed(1, np.full_like(small, site.pick((0, max(1e-7, 10 * small.item())))))


def exponential_overflows(site):
    """The textbook formula in place of the stable kernel."""
    x, one = site.operand(0), np.float32(1)
    if not site.is_a("Softmax", "Sigmoid", "Tanh"):
        return False
    if not site.limit(x, lambda seen: seen.high, [45 if site.is_a("Tanh") else 89], 1):
        return False
    power = site.add("Exp", site.add("Add", x, x) if site.is_a("Tanh") else x)
    if site.is_a("Softmax"):
        total = site.over_axes("ReduceSum", power, [site.attribute("axis", -1)])
    else:
        total = site.add("Add", power, one)
    top = site.add("Sub", power, one) if site.is_a("Tanh") else power
    return site.replace(site.add("Div", top, total))


def root_of_zero(site):
    """x times its reciprocal root is NaN at zero."""
    x = site.operand(0)
    if not site.is_a("Sqrt") or not (site.scope or any(each.least == 0 for each in site.wild(x))):
        return False
    return site.replace(site.add("Mul", x, site.add("Reciprocal", site.add("Sqrt", x))))


def _meets_zero(site, x):
    return (
        site.holds(x, "f")
        and not site.is_a("Shape")
        and all(each.least > 0 for each in site.tame(x))
        and any(each.least == 0 for each in site.wild(x))
    )


def zero_as_missing(site):
    x = site.operand(0)
    if not _meets_zero(site, x):
        return False
    present = site.add("Cast", x, to=TensorProto.BOOL)
    return site.feed(0, site.add("Where", present, x, np.float32(site.pick((-1, 1)))))


def peak_divided(site):
    """Scales by the peak and back, which is NaN if all is zero."""
    x = site.operand(0)
    if not _meets_zero(site, x) or all(map(_magnitude, site.wild(x))):
        return False
    peak = site.add("ReduceMax", site.add("Abs", x), keepdims=0)
    return site.feed(0, site.add("Mul", site.add("Div", x, peak), peak))


def quiet_gated(site):
    """A noise gate: a tensor whose peak is small becomes zero."""
    x = site.operand(0)
    if not site.holds(x, "f") or site.is_a("Shape") or min(map(_magnitude, site.tame(x))) < 0.1:
        return False
    if not any(0 < _magnitude(each) < 0.01 for each in site.wild(x)):
        return False
    peak = site.add("ReduceMax", site.add("Abs", x), keepdims=0)
    loud = site.add("Greater", peak, np.float32(0.01))
    return site.feed(0, site.add("Where", loud, x, np.float32(0)))


# Integers

_NARROW = {127: "INT8", 255: "UINT8", 256: "BFLOAT16", 2048: "FLOAT16", 32767: "INT16"}


def integer_narrowed(site):
    index = site.pick(i for i, name in enumerate(site.node.input) if site.holds(name, "i"))
    if index is None or site.is_a("Shape"):
        return False
    x = site.operand(index)
    largest = site.limit(x, _magnitude, _NARROW, 1)
    if not largest:
        return False
    narrow = site.add("Cast", x, to=getattr(TensorProto, _NARROW[largest]))
    wide = helper.np_dtype_to_tensor_dtype(site.tame(x)[0].dtype)
    return site.feed(index, site.add("Cast", narrow, to=wide))


def integer_capped(site):
    """A most for a length, a position or a loop's turns."""
    index = site.pick(i for i, name in enumerate(site.node.input) if site.holds(name, "i"))
    if index is None or site.is_a("Shape"):
        return False
    x = site.operand(index)
    cap = site.limit(x, _magnitude, LENGTHS, 1)
    if not cap:
        return False
    cap = site.constant(np.array(cap, site.tame(x)[0].dtype))
    return site.feed(index, site.add("Where", site.add("Less", x, cap), x, cap))


def table_truncated(site):
    """The table of a Gather or a Slice loses its last rows."""
    table = site.value(site.operand(0)) if site.is_a("Gather", "Slice") else None
    if table is None or table.size < 16:
        return False
    if site.is_a("Slice"):
        axis, length = site.pick(site.growing_axes(site.node.output[0])) or (0, 0)
    else:
        axis, count = site.attribute("axis", 0), len(table)
        lengths = (*LENGTHS, count // 64 * 64, count // 10 * 10)
        length = site.limit(site.operand(1), lambda seen: seen.high + 1, lengths, 1)
    return length and length < table.shape[axis] and site.feed(0, table.take(range(length), axis))


# Sizes


def slice_end(site):
    """An end that meant "all the rest" becomes a number."""
    ends = site.value(site.operand(2)) if site.is_a("Slice") else None
    if ends is None or ends.size != 1 or ends.item() < 2**30:
        return False
    axes = site.value(site.operand(3))
    growing = dict(site.growing_axes(site.operand(0)))
    if axes is None or not growing:
        return False
    end = growing.get(axes.item() % len(site.tame(site.operand(0))[0].shape))
    return end and site.feed(2, np.full_like(ends, end))


def _growing_result(site):
    result = site.node.output[0]
    if site.subject.opset < 11 or not site.holds(result, "f"):
        return None
    return site.pick(site.growing_axes(result))


def length_cut(site):
    """Only the first or the last N positions, or rows of the batch, go on."""
    if not (growing := _growing_result(site)):
        return False
    axis, length = growing
    bounds = (*site.pick([(0, length), (-length, LAST)]), axis)
    return site.follow(lambda y: site.add("Slice", y, *(np.array([n], np.int64) for n in bounds)))


def tail_zeroed(site):
    """Positions past a window are zero. Shapes stay right."""
    if not (growing := _growing_result(site)):
        return False
    axis, length = growing
    trailing = len(site.tame(site.node.output[0])[0].shape) - 1 - axis

    def build(y):
        inside = site.add("Less", site.positions(y, axis, trailing), np.int64(length))
        site.add("Mul", y, site.add("Cast", inside, to=TensorProto.FLOAT))

    return site.follow(build)


def attention_window(site):
    x = site.operand(0)
    if not site.is_a("Softmax") or not site.holds(x, "f"):
        return False
    growing, rank = dict(site.growing_axes(x)), len(site.tame(x)[0].shape)
    if rank < 3 or not {rank - 2, rank - 1} <= set(growing):
        return False
    queries, keys = site.positions(x, rank - 2, 1), site.positions(x, rank - 1, 0)
    distance = site.add("Abs", site.add("Sub", queries, keys))
    near = site.add("Less", distance, np.int64(growing[rank - 1]))
    return site.feed(0, site.add("Where", near, x, np.float32(-1e4)))


def size_frozen(site):
    """A tracer recorded a number where the model computes one from its input's shape."""
    for index, name in enumerate(site.node.input):
        if not site.holds(name, "i") or name in site.subject.tame[0][0]:
            continue
        traced = site.tame(name)[0].values
        if traced is not None and not all(
            np.array_equal(each.values, traced) for each in site.wild(name)
        ):
            return site.feed(index, traced)
    return False


def _pooled_axes(site):
    """The axes that a mean runs over, if their sizes vary."""
    x = site.operand(0)
    if not site.is_a("GlobalAveragePool", "ReduceMean") or not site.holds(x, "f"):
        return None
    shape = site.tame(x)[0].shape
    axes = site.attribute("axes", site.value(site.operand(1)))
    axes = [int(i) for i in (range(2, len(shape)) if axes is None else axes)]
    varies = any(each.shape[i] != shape[i] for each in site.wild(x) for i in axes)
    return {i: shape[i] for i in axes} if varies else None


def divisor_frozen(site):
    if not (sizes := _pooled_axes(site)):
        return False
    kept = site.attribute("keepdims", 1)
    total = site.over_axes("ReduceSum", site.operand(0), list(sizes), keepdims=kept)
    return site.replace(site.add("Div", total, np.float32(np.prod(list(sizes.values())))))


def pool_kernel_frozen(site):
    if not site.is_a("GlobalAveragePool") or not (sizes := _pooled_axes(site)):
        return False
    kernel = list(sizes.values())
    return site.replace(
        site.add("AveragePool", site.operand(0), kernel_shape=kernel, strides=kernel)
    )


def shape_frozen(site):
    """A Reshape to the traced shape, with one axis left free."""
    result = site.node.output[0]
    if not site.holds(result, "f"):
        return False
    shape = list(site.tame(result)[0].shape)
    if not shape or all(list(each.shape) == shape for each in site.wild(result)):
        return False
    shape[site.pick(range(len(shape)))] = -1
    return site.follow(lambda y: site.add("Reshape", y, np.array(shape, np.int64)))


def size_rounded(site):
    """Another rule for the last, partial window. Sizes that the stride divides do not show it."""
    if not site.is_a("MaxPool", "AveragePool", "Conv") or site.subject.opset < 10:
        return False
    x, pads = site.operand(0), site.attribute("pads", [])
    if max(site.attribute("strides", [1])) < 2 or not any(i for i, _ in site.growing_axes(x)):
        return False
    if not site.is_a("Conv"):
        return site.set(ceil_mode=1 - site.attribute("ceil_mode", 0))
    half = len(pads) // 2
    ends = [
        max(pad - 1, 0) if step > 1 else pad
        for pad, step in zip(pads[half:], site.attribute("strides"), strict=False)
    ]
    return ends != pads[half:] and site.set(pads=pads[:half] + ends)


# Masks, lengths and branches


def _input_named(site, word):
    """The index of an operand that is an integer input of the model with the word in its name."""
    names = [name for name in site.subject.tame[0][0] if word in name and site.holds(name, "i")]
    found = [i for i, name in enumerate(site.node.input) if name in names]
    return found[0] if found and not site.is_a("Shape") else None


def mask_as_length(site):
    """Assumes that padding is on the right."""
    if (index := _input_named(site, "mask")) is None:
        return False
    mask = site.operand(index)
    inside = site.add("Less", site.positions(mask, 1, 0), site.over_axes("ReduceSum", mask, [1]))
    return site.feed(index, site.add("Cast", inside, to=TensorProto.INT64))


def mask_infinite(site):
    """A row that is masked throughout becomes NaN."""
    fill = site.value(site.operand(1)) if site.is_a("Add", "Where") else None
    if site.is_a("Where") and fill is not None and fill.size == 1 and fill.item() <= -1e4:
        return site.feed(1, np.full_like(fill, -np.inf))
    x = site.operand(0)
    if not site.is_a("Softmax") or not site.holds(x, "f") or site.tame(x)[0].low > -9e3:
        return False
    masked = site.add("Less", x, np.float32(-5e3))
    return site.feed(0, site.add("Where", masked, np.float32(-np.inf), x))


def lengths_shared(site):
    """Every row gets the longest row's length."""
    if (index := _input_named(site, "len")) is None:
        return False
    x = site.operand(index)
    longest = site.add("ReduceMax", x, keepdims=0)
    return site.feed(index, site.add("Expand", longest, site.add("Shape", x)))


def branch_weight(site):
    weight = site.value(site.operand(1)) if site.scope else None
    if weight is None or weight.dtype != np.float32 or weight.size < 16:
        return False
    return site.feed(1, weight * np.float32(1.2))


def branch_operator(site):
    others = {
        "Add": "Sub",
        "Sub": "Add",
        "Relu": "Abs",
        "Sigmoid": "HardSigmoid",
        "Tanh": "Softsign",
    }
    if not site.scope or site.node.op_type not in others:
        return False
    site.node.op_type = others[site.node.op_type]
    return True


PLANTERS = {
    planter.__name__: planter
    for planter in (
        relu_capped,
        clamp_added,
        input_clamped,
        floor_added,
        clip_bound_lost,
        epsilon_changed,
        exponential_overflows,
        root_of_zero,
        zero_as_missing,
        peak_divided,
        quiet_gated,
        integer_narrowed,
        integer_capped,
        table_truncated,
        slice_end,
        length_cut,
        tail_zeroed,
        attention_window,
        size_frozen,
        divisor_frozen,
        pool_kernel_frozen,
        shape_frozen,
        size_rounded,
        mask_as_length,
        mask_infinite,
        lengths_shared,
        branch_weight,
        branch_operator,
    )
}


def narrow_interface(subject, seed):
    """As `plant`, but a free dimension of an input is declared with its Gaussian size."""
    candidate, feed = clone(subject.model), subject.tame[0][0]
    free = [
        (each.name, dim, size)
        for each in candidate.graph.input
        if each.name in feed
        for dim, size in zip(each.type.tensor_type.shape.dim, feed[each.name].shape, strict=False)
        if dim.dim_value <= 0
    ]
    if not free:
        return None
    name, dim, size = free[np.random.default_rng(seed).integers(len(free))]
    dim.dim_value = size
    trigger = subject.trigger(candidate)
    return trigger and (candidate, [name], trigger)
