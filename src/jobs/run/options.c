#include "jobs/run/options.h"

static const oxr_option OPTIONS[] = {
    {"tensor", 't', OXR_TAKES_TEXT, "NAME", "this tensor instead of the outputs; * and ? match",
     .repeat = OXR_REPEATABLE, .keyword = "tensors"},
    {"output", 'o', OXR_TAKES_PATH, "FILE", "write the tensors",
     .endings = ".npz .npy .safetensors", .repeat = OXR_ONLY_ONCE, .reader = OXR_READ_BY_COMMAND},
    {0},
};

const oxr_command oxr_run_command = {
    .name = "run",
    .operands = "MODEL",
    .summary = "compute a model's outputs, or any tensor in it",
    .details = "Runs the model in ONNX Runtime, with graph optimizations off, or in the "
               "float64\nevaluator, which needs no ONNX Runtime.\n"
               "Exit status: 0 it ran, 1 a node failed, 2 it could not be run.",
    .example = "onnxray run model.onnx --tensor '*Softmax*' -o attention.npz",
    .fewest_operands = 1,
    .most_operands = 1,
    .tables = OXR_TABLES(oxr_input_options, oxr_generation_options, OPTIONS, oxr_engine_options,
                         oxr_evaluator_options, oxr_report_options, oxr_runtime_options,
                         oxr_media_options),
};
