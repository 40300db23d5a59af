"""Seeded logs of nightly benchmarks, with the columns that onnx-diagnostic's `agg` expects."""

import csv
import datetime
import random

SETUPS = (
    ("onnx-dynamo", "ir"),
    ("onnx-dynamo", "os_ort"),
    ("custom", "default"),
    ("inductor", ""),
)
OPERATORS = (
    *("_Add", "_Attention", "_Constant", "_Expand", "_If", "_LayerNormalization", "_Loop"),
    *("_RandomUniform", "_RotaryEmbedding", "_ScatterND", "_Shape"),
    "com.microsoft_GroupQueryAttention",
    "com.microsoft_MultiHeadAttention",
    "com.microsoft_RotaryEmbedding",
    "com.microsoft_SkipLayerNormalization",
)


def _measures(chance):
    latency = chance.uniform(0.01, 0.2)
    row = {
        "time_latency": latency,
        "time_latency_eager": latency * chance.lognormvariate(0.3, 0.7),
        "time_export_success": chance.uniform(5, 90),
        "time_warmup_first_iteration": chance.uniform(0.1, 2),
        "discrepancies_abs": 10 ** chance.uniform(-7, 0),
        "discrepancies_rel": 10 ** chance.uniform(-5, 1),
        "discrepancies_dynamic_abs": 10 ** chance.uniform(-7, 0),
    }
    row = {name: float(f"{value:.6g}") for name, value in row.items()}
    row |= {f"op_onnx_{name}": chance.randrange(40) for name in OPERATORS}
    row |= {"onnx_n_nodes": chance.randrange(600, 3000), "onnx_n_functions": chance.randrange(3)}
    row |= {"onnx_n_initializer": chance.randrange(300)}
    row |= {"memory_gpu0_begin": 400, "memory_gpu0_peak": chance.randrange(500, 9000)}
    return row | {"mema_gpu_4_reset": 1000, "mema_gpu_5_after_export": chance.randrange(10**9)}


def night(number, models, failures=0.05, seed=0):
    """A row for each model and setup."""
    chance = random.Random(f"{seed} {number}")
    date = datetime.date(2026, 1, 1) + datetime.timedelta(number)
    for model in range(models):
        for exporter, optimization in SETUPS:
            row = {
                "DATE": date.isoformat(),
                "suite": ("text", "vision", "audio")[model % 3],
                "model_name": f"org/model-{model:03}",
                "model_task": f"task{model % 5}",
                "model_attn_impl": "eager",
                "exporter": exporter,
                "opt_patterns": optimization,
                "dtype": "float32",
                "device": "cpu",
                "dynamic": 1,
                "machine": "x86_64",
                "version_torch": f"2.{9 + number // 30}.0",
                "CMD": f"bench -m model-{model:03} -e {exporter}",
            }
            if chance.random() < failures:
                step = chance.choice(("export", "ort", "timeout"))
                yield row | {f"ERR_{step}": f"{step} failed", "time_latency_eager": 0.1}
            else:
                yield row | _measures(chance)


def write(path, rows):
    rows = list(rows)
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_nights(folder, nights, models, **settings):
    folder.mkdir(exist_ok=True)
    return [
        write(folder / f"rawdata_{number:04}.csv", night(number, models, **settings))
        for number in range(nights)
    ]
