#include "jobs/compare/options.h"

static const oxr_option OPTIONS[] = {
    {"columns", 0, OXR_TAKES_SWITCH, NULL,
     "also show the two graphs side by side, around each edit"},
    {"weights", 0, OXR_TAKES_SWITCH, NULL, "compare the values of weights; --no-weights reads none",
     .default_value = "true"},
    {0},
};

const oxr_command oxr_compare_command = {
    .name = "compare",
    .operands = "REFERENCE CANDIDATE",
    .summary = "list the edits between two models, without running them",
    .details =
        "Reports each edit once: operators, attributes, wiring, weights, types, the interface\n"
        "and opsets. Names and node order may differ.\n"
        "Exit status: 0 the same, 1 different, 2 they could not be compared in full.",
    .example = "onnxray compare before.onnx after.onnx --columns",
    .fewest_operands = 2,
    .most_operands = 2,
    .tables = OXR_TABLES(OPTIONS, oxr_saving_options, oxr_report_options),
};
