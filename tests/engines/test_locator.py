"""The black-box locator, on an adapter with planted faults."""

import numpy as np
import onnx
import pytest

import fusable
import onnxray
import other_engines
import zoo
from builder import Graph
from command import SUPPORT, call, faults_of, refusal, report

ADAPTER = SUPPORT / "planted_adapter.py"


def planted(command, *arguments, **settings):
    flags = [f"--runtime-option={key}={value}" for key, value in settings.items()]
    return report(command, *arguments, "--runtime", ADAPTER, *flags)


def chain(*special):
    """Two hundred nodes, with each list of operators somewhere among them."""
    g, marks = Graph(), []
    x = g.input("x", ["batch", 8])
    for at in range(50):
        x = g.Add(x, g.Tanh(g.Add(g.MatMul(x, g.weight(8, 8, scale=0.1)), g.weight(8))))
        if at % 14 == 9 and len(marks) < len(special):
            marks.append([x := getattr(g, op_type)(x) for op_type in special[len(marks)]])
    return g.model(x), marks


def blamed(fields):
    return sorted((each["reason"], sorted(each["tensors"])) for each in faults_of(fields))


def test_a_kernel_and_a_fusion_are_told_apart_in_few_compiles(save, tmp_path):
    model, marks = chain(["Softsign", "Neg"], ["Erf"], ["Softsign"])
    log, flags = tmp_path / "log", ("--repro", tmp_path / "faults", "--probes", 0)
    fields = planted("check", save(model), *flags, kernel="Erf", fusion="Softsign+Neg", log=log)
    assert blamed(fields) == [("wrong_fusion", sorted(marks[0])), ("wrong_kernel", marks[1])]
    whole = [line for line in log.read_text().split() if int(line) > 2]
    assert len(whole) <= 15
    assert all(other_engines.is_confirmed(each["repro"]) for each in faults_of(fields))


def test_each_place_of_a_fault_is_in_one_finding(save):
    model, marks = chain(["Erf"], ["Erf"], ["Erf"])
    fields = planted("check", save(model), kernel="Erf")
    assert blamed(fields) == [("wrong_kernel", sorted(name for [name] in marks))]


def test_every_unsupported_node_is_listed_and_a_wrong_one_too(save):
    model, marks = chain(["Erf", "Softsign"], ["Erf"], ["Atan"])
    fields = planted("check", save(model), lacks="Erf+Softsign", kernel="Atan")
    assert blamed(fields) == sorted(
        [
            ("unsupported", sorted([marks[0][0], *marks[1]])),
            ("unsupported", marks[0][1:]),
            ("wrong_kernel", marks[2]),
        ]
    )


@pytest.mark.parametrize("trouble", ["crashes", "hangs"])
@pytest.mark.slow("hangs")
def test_a_crash_or_a_hang_has_its_node(save, trouble):
    g = Graph()
    culprit = g.Erf(g.Tanh(g.input("x", [4])))
    fields = planted("check", save(g.model(g.Neg(culprit))), "--timeout", 3, **{trouble: "Erf"})
    assert blamed(fields) == [("node_crashes", [culprit])]


def test_wrong_work_on_weights_is_found(save):
    g = Graph()
    folded = g.Erf(g.weight(4, scale=2))
    fields = planted("check", save(g.model(g.Add(g.input("x", [4]), folded))), kernel="Erf")
    assert blamed(fields) == [("wrong_kernel", [folded])]


def test_a_default_of_lower_precision_is_one_note(save):
    fields = planted("check", save(chain()[0]), "--probes", 2, rounds="yes")
    [note] = [each for each in fields["findings"] if each["kind"] == "precision"]
    assert (fields["verdict"], note["reason"]) == ("ok", "lower_precision")
    assert "rounds=no" in note["message"]


def test_a_crash_under_the_defaults_alone_has_its_node(save, tmp_path):
    g = Graph()
    culprit = g.Erf(g.Tanh(g.input("x", [4])))
    fields = planted("check", save(g.model(g.Neg(culprit))), "--repro", tmp_path, rounds="Erf")
    assert blamed(fields) == [("node_crashes", [culprit])]
    assert "rounds=no" in fields["findings"][0]["message"]
    assert other_engines.is_confirmed(fields["findings"][0]["repro"])


def test_flipped_steps_of_a_quantizer_are_a_note(save):
    fields = report("check", save(fusable.graph(69)), "--runtime", "openvino", "--probes", 0)
    assert fields["verdict"] == "ok"


def test_sbs_tells_a_fault_of_the_file_from_one_of_the_engine(save, tmp_path):
    model, [[erf]] = chain(["Erf"])
    reference = save(model)
    fields = planted("sbs", reference, save(model), "--repro", tmp_path / "faults", kernel="Erf")
    assert blamed(fields) == [("wrong_kernel", [erf])]
    assert other_engines.is_confirmed(fields["findings"][0]["repro"])
    assert planted("sbs", reference)["verdict"] == "ok"
    next(node for node in model.graph.node if node.op_type == "Erf").op_type = "Atan"
    [(reason, tensors)] = blamed(planted("sbs", reference, save(model)))
    assert (reason != "wrong_kernel", tensors) == (True, [erf])


@pytest.mark.parametrize("command", ["check", "sbs"])
def test_a_fault_that_one_sample_or_a_probe_shows_is_found(save, tmp_path, command):
    g = Graph()
    erf = g.Erf(g.Relu(g.Sub(g.input("x", [4]), 6.0)))
    path = save(g.model(g.Add(erf, 1.0)))
    for at in range(20):
        np.savez(tmp_path / f"s{at}.npz", x=np.full(4, 9 if at == 13 else at / 10, "f"))
    fields = planted(command, path, "-i", tmp_path / "s*.npz", "--probes", 0, kernel="Erf")
    assert blamed(fields) == [("wrong_kernel", [erf])]
    assert fields["samples"]["worst"].endswith("s13.npz")
    assert planted(command, path, "--probes", 0, kernel="Erf")["verdict"] == "ok"
    assert blamed(planted(command, path, kernel="Erf")) == [("wrong_kernel", [erf])]


def test_run_and_profile_use_the_engines_defaults(save, tmp_path):
    g, x = Graph(), np.float32([0.123, 0.2])
    path = save(g.model(g.Neg(g.input("x", [2]))))
    planted("run", path, "-i", save({"x": x}), "-o", tmp_path / "y.npz", rounds="yes")
    [result] = np.load(tmp_path / "y.npz").values()
    assert result.tolist() == (-x).round(2).tolist()
    timed = planted("profile", path, "--repeat", 7)
    assert (timed["runs"], timed["runtime"], timed["rows"]) == (7, "Planted", [])
    assert 0 < timed["seconds"] < 1
    assert planted("profile", path, path)["verdict"] == "ok"


def test_several_runtimes_make_one_table(save):
    model, [[erf]] = chain(["Erf"])
    names = ["onnxruntime", "openvino", str(ADAPTER), "tensorrt"]
    options = [f"{ADAPTER}:kernel=Erf"]
    found = onnxray.check(model, runtime=",".join(names), runtime_options=options, probes=0)
    assert [row["name"] for row in found.rows] == names
    assert [row["verdict"] for row in found.rows[:3]] == ["ok", "ok", "fault"]
    assert found.rows[0]["error"] < 1e-5 < 0.01 < found.rows[2]["error"]
    assert all(0 < row["seconds"] < 1 for row in found.rows[:3])
    assert [fault.tensors for fault in found.faults] == [[erf]]
    flags = "--runtime", "openvino,tract"
    assert "NAME:KEY=VALUE" in refusal("check", save(model), *flags, "--runtime-option", "a=b")
    assert "not both" in refusal("check", save(model), save(model), *flags)


@pytest.mark.parametrize("name", ["openvino", "opencv", "tract"])
def test_a_missing_package_gets_the_command_that_installs_it(save, monkeypatch, name):
    monkeypatch.delenv("PYTHONPATH")
    assert f"pip install {name}" in refusal("check", save(zoo.resnet()), "--runtime", name)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "No such file"),
        ("load = 3", "needs a function load"),
        ("def", "SyntaxError"),
        ("def load(path, options):\n    return typo", "'typo' is not defined, at line 2"),
        ("load = lambda path, options: lambda inputs: inputs", "not a dict"),
        (
            "load = lambda path, options: lambda x: [x['x'], x['x'] + x['y']]",
            "in the model's order",
        ),
    ],
)
def test_a_broken_adapter_is_refused(save, tmp_path, source, cause):
    if source:
        (tmp_path / "mine.py").write_text(source)
    line = refusal("check", save(zoo.resnet()), "--runtime", tmp_path / "mine.py")
    assert "mine.py" in line
    assert cause in line


def test_what_cannot_be_passed_is_no_fault_of_the_engine(save):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (float[3] x) => (string[3] y) { y = Cast<to = 8>(x) }""")
    ended = call("check", save(model), "--runtime", "openvino")
    assert ended.returncode == 2
    assert "'y' is of the type string" in ended.stderr


@pytest.mark.parametrize("kernel", ["Erf", "nothing"])
def test_a_random_model_is_judged_by_its_parts(save, kernel):
    g = Graph()
    x = g.input("x", [64])
    erf = g.Erf(g.Add(x, g.RandomNormalLike(x)))
    fields = planted("check", save(g.model(g.Neg(erf))), kernel=kernel)
    assert blamed(fields) == [("wrong_kernel", [erf])] * (kernel == "Erf")
    assert fields["verdict"] == ("fault" if kernel == "Erf" else "ok")


def test_rounding_that_later_nodes_lay_bare_is_no_fault(save):
    g = Graph()
    level = g.Log(g.Add(g.Abs(g.input("x", [2, 151, 80])), 2.0**-24))
    mean = g.Div(g.ReduceSum(level, np.array([1])), 151.0)
    inputs = save({"x": np.zeros((2, 151, 80), "f")})
    flags = "-i", inputs, "--runtime", "openvino", "--probes", 0
    assert not faults_of(report("check", save(g.model(g.Sub(level, mean))), *flags))


def test_a_wrong_setting_is_no_fault_of_the_model(save):
    path = save(zoo.resnet())
    for name in other_engines.NAMES:
        assert "typo" in refusal("check", path, "--runtime", name, "--runtime-option", "typo=1")
    assert "--provider" in refusal("check", path, "--runtime", "tract", "--provider", "azure")


def test_a_node_that_onnx_runtime_fails_on_is_judged_by_the_evaluator(save):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (uint8[1,1,4,4] x) => (uint8[1,1,8,8] y) <float[4] s = {1, 1, 2, 2}> {
          y = Resize<mode = "cubic">(x, , s)
        }""")
    [own] = faults_of(report("check", save(model)))
    fields = report("check", save(model), "--runtime", "openvino", "--probes", 0)
    assert own["reason"] not in [each["reason"] for each in fields["findings"]]


def test_what_the_engine_fails_on_has_no_results(save):
    g = Graph()
    path = save(g.model(g.Neg(g.Erf(g.input("x", [4])))))
    assert planted("run", path, lacks="Erf")["verdict"] == "fault"
    assert planted("sbs", path, lacks="Erf")["outputs"][0]["type"] == "not computed"


def test_sbs_holds_a_lower_precision_to_its_bounds(save):
    g = Graph()
    path = save(g.model(g.Mul(g.Tanh(g.input("x", [64])), 0.02)))
    assert planted("sbs", path, rounds="yes")["verdict"] == "fault"
    assert planted("sbs", path, "--max-error", 1, rounds="yes")["verdict"] == "ok"
    assert planted("sbs", path, "--atol", 1e-4, rounds="yes")["verdict"] == "fault"


def test_a_tiny_error_before_a_floor_is_no_fault(save):
    g = Graph()
    x = g.input("x", [4])
    path = save(g.model(g.Floor(g.Mul(x, g.Tanh(g.Softplus(x))))))
    inputs = save({"x": np.float32([-26.9, -30, 1, 5])})
    assert not faults_of(report("check", path, "-i", inputs, "--runtime", "openvino"))
