#include "jobs/precision/options.h"

static const oxr_option OPTIONS[] = {
    {"to", 0, OXR_TAKES_CHOICE, "TYPE", "the narrow type", .choices = "float16 bfloat16",
     .default_note = "float16"},
    {"top", 0, OXR_TAKES_COUNT, "N",
     "exclude the N worst quantized layers, whatever error is left"},
    {"output", 'o', OXR_TAKES_PATH, "FILE", "the mixed model, or a report",
     .endings = ".onnx " OXR_REPORT_ENDINGS, .repeat = OXR_REPEATABLE,
     .reader = OXR_READ_BY_COMMAND},
    {0},
};

const oxr_command oxr_precision_command = {
    .name = "precision",
    .operands = "MODEL [QUANTIZED]",
    .summary = "find what low precision breaks, and what to keep in float32",
    .details = "With one model, rounds as a GPU would, names the nodes that overflow or lose the\n"
               "result, and finds a few to keep in float32. With a quantized copy, ranks its\n"
               "layers by their effect on the outputs and lists those to exclude.\n"
               "Of many --inputs, it chooses on a few and confirms on the rest.\n"
               "Rounded weights count towards --memory.\n"
               "Exit status: 0 within the error as it is, 1 it needs the repair, 2 it could not be "
               "checked.",
    .example = "onnxray precision model.onnx --to float16 -i a.npz -i b.npz -o mixed.onnx",
    .fewest_operands = 1,
    .most_operands = 2,
    .tables = OXR_TABLES(oxr_input_options, OPTIONS, oxr_loss_options, oxr_answer_options,
                         oxr_generation_options, oxr_probing_options, oxr_memory_options,
                         oxr_report_options, oxr_runtime_options, oxr_media_options),
};
