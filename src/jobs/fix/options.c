#include "jobs/fix/options.h"

static const oxr_option OPTIONS[] = {
    {"output", 'o', OXR_TAKES_PATH, "FILE", "the cured model, and perhaps a report",
     .endings = ".onnx " OXR_REPORT_ENDINGS, .repeat = OXR_REPEATABLE,
     .reader = OXR_READ_BY_COMMAND},
    {0},
};

const oxr_command oxr_fix_command = {
    .name = "fix",
    .operands = "MODEL -o OUT.onnx",
    .summary = "rewrite the nodes that check finds wrong, and prove the result",
    .details =
        "Tries rewrites on each fault, the cheapest first. It writes the model only if check then\n"
        "finds no fault on that runtime, and the float64 evaluator finds it equal to the "
        "original.\n"
        "Exit status: 0 it is written, 1 a fault is left, 2 the result could not be proved.",
    .example = "onnxray fix model.onnx -o fixed.onnx --runtime opencv",
    .fewest_operands = 1,
    .most_operands = 1,
    .tables = OXR_TABLES(OPTIONS, oxr_input_options, oxr_generation_options, oxr_probing_options,
                         oxr_loss_options, oxr_memory_options, oxr_report_options,
                         oxr_engine_options, oxr_runtime_options, oxr_media_options),
};
