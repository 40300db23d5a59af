#include "jobs/check/options.h"

static oxr_status check_line(const oxr_command_line *line, oxr_error *error) {
  size_t runtimes = 0;
  OXR_EACH_FLAG (flag, line) runtimes += flag->option == oxr_engine_options;
  return runtimes > 1 ? OXR_FAIL(error, OXR_INVALID, "give several runtimes as --runtime A,B")
                      : OXR_OK;
}

const oxr_command oxr_check_command = {
    .name = "check",
    .operands = "MODEL|FOLDER...",
    .summary = "look for faults in one model, with nothing to compare it with",
    .details =
        "Checks the file, ONNX Runtime's optimizers and kernels, NaN and overflow, and other\n"
        "sizes of each free dimension. Of several models, NAME.onnx takes its inputs from\n"
        "NAME.npz if that is there.\n"
        "With --runtime it checks that engine, and with --runtime A,B,C it makes a table of them.\n"
        "Exit status: 0 no fault, 1 a fault, 2 not all could be checked.",
    .example = "onnxray check model.onnx --inputs inputs.npz --repro faults",
    .fewest_operands = 1,
    .most_operands = SIZE_MAX,
    .tables =
        OXR_TABLES(oxr_input_options, oxr_generation_options, oxr_probing_options,
                   oxr_repro_options, oxr_memory_options, oxr_saving_options, oxr_report_options,
                   oxr_engine_options, oxr_runtime_options, oxr_media_options),
    .check_line = check_line,
};
