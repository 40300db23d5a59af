#include "jobs/profile/options.h"

static const oxr_option OPTIONS[] = {
    {"warmup", 0, OXR_TAKES_COUNT, "N", "runs before the timing",
     .default_note = "2; of a recording, 1"},
    {"repeat", 0, OXR_TAKES_COUNT, "N", "timed runs",
     .default_note = "about a second's worth, from 5 to 100"},
    {"top", 0, OXR_TAKES_COUNT, "N", "rows in each table"},
    {"trace", 0, OXR_TAKES_PATH, "FILE", "write a typical run as a timeline that Perfetto opens",
     .endings = ".json"},
    {0},
};

const oxr_command oxr_profile_command = {
    .name = "profile",
    .operands = "MODEL [OTHER]",
    .summary = "show where a model's time goes, and what could save some",
    .details =
        "Times the model under ONNX Runtime's optimizations, by node of the file, operator and\n"
        "module. With two models, tells where the time moved. A .json that ONNX Runtime's\n"
        "profiler wrote is read instead of running: alone, with its model, or with another.\n"
        "Another --runtime gives the time of the whole model only.\n"
        "Exit status: 0 it was timed, 2 it could not be.",
    .example = "onnxray profile model.onnx --dim batch=1 --dim sequence=128 -o profile.html",
    .fewest_operands = 1,
    .most_operands = 2,
    .tables =
        OXR_TABLES(oxr_input_options, oxr_generation_options, OPTIONS, oxr_saving_options,
                   oxr_report_options, oxr_engine_options, oxr_runtime_options, oxr_media_options),
};
