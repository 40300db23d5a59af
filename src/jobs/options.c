/* The option tables that several jobs share. */
#include "jobs/options.h"
#include "tolerance/answers.h"

#define JSON_ROW                                                                                   \
  { "json", 0, OXR_TAKES_SWITCH, NULL, "print one JSON object", .reader = OXR_READ_BY_COMMAND }
#define VERBOSE_ROW(help)                                                                          \
  { "verbose", 'v', OXR_TAKES_LEVEL, "LEVEL", help, .reader = OXR_READ_BY_COMMAND }

const oxr_option oxr_model_options[] = {
    {"input", 'i', OXR_TAKES_PATH, "MODEL", "the model, instead of naming it first",
     .reader = OXR_READ_BY_COMMAND},
    {0},
};

const oxr_option oxr_input_options[] = {
    {"inputs", 'i', OXR_TAKES_PATH, "[NAME=]DATA",
     "a file, a folder or a pattern of arrays, pictures, sound, text or tables; or NAME=VALUE",
     .repeat = OXR_REPEATABLE, OXR_FIELD(inputs.sources)},
    {0},
};

const oxr_option oxr_media_options[] = {
    {"tokenizer", 0, OXR_TAKES_PATH, "FILE", "a tokenizer.json for text",
     .default_note = "the one beside the model", OXR_FIELD(tokenizer),
     .heading = "How pictures, sound and text become tensors:"},
    {"preprocessor", 0, OXR_TAKES_PATH, "FILE", "a preprocessor_config.json",
     .default_note = "the one beside the model", OXR_FIELD(preprocessor)},
    {"scale", 0, OXR_TAKES_NUMBERS, "X", "a factor on pixels or sound",
     .default_note = "1/255 for pixels", OXR_FIELD(scale)},
    {"mean", 0, OXR_TAKES_NUMBERS, "X,X,X", "subtracted after the scale", OXR_FIELD(mean)},
    {"std", 0, OXR_TAKES_NUMBERS, "X,X,X", "divided by after the mean", OXR_FIELD(std)},
    {"channels", 0, OXR_TAKES_CHOICE, "ORDER", "the order of colours", .choices = "rgb bgr",
     .default_note = "rgb", OXR_FIELD(channels)},
    {"rate", 0, OXR_TAKES_NUMBERS, "HZ", "the model's rate of sound", .default_note = "16000",
     OXR_FIELD(rate)},
    {"python", 0, OXR_TAKES_PATH, "PATH",
     "the Python that decodes them, and has the other runtimes", .default_note = "onnxray's own",
     OXR_FIELD(python)},
    {0},
};

const oxr_option oxr_answer_options[] = {
    {"bound", 0, OXR_TAKES_PAIR, "[OUTPUT:]METRIC=X",
     "fail past it, as top1=99%: " OXR_METRIC_NAMES, .repeat = OXR_REPEATABLE, .keyword = "bounds",
     OXR_FIELD(bounds)},
    {"read-as", 0, OXR_TAKES_PAIR, "[OUTPUT=]KIND", "what an output is: " OXR_KIND_NAMES,
     .repeat = OXR_REPEATABLE, OXR_FIELD(read_as)},
    {"threshold", 0, OXR_TAKES_SHARE, "X", "at which a probability flips, or a box counts",
     .default_note = "0.5, and 0.25 for boxes", OXR_FIELD(threshold)},
    {0},
};

const oxr_option oxr_generation_options[] = {
    {"dim", 0, OXR_TAKES_DIMENSION, "NAME=N",
     "a dimension's size in generated inputs, or a whole shape as INPUT=1x3x64x64",
     .repeat = OXR_REPEATABLE, .keyword = "dims", OXR_FIELD(dims)},
    {"seed", 0, OXR_TAKES_COUNT, "N", "for generated inputs", .default_note = "0", OXR_FIELD(seed)},
    {0},
};

const oxr_option oxr_probing_options[] = {
    {"probes", 0, OXR_TAKES_COUNT, "N", "try up to N further inputs that may show a fault",
     .default_note = "48", .most = 1 << 20, OXR_FIELD(probes)},
    {0},
};

const oxr_option oxr_engine_options[] = {
    {"runtime", 0, OXR_TAKES_TEXT, "NAME", "an adapter's .py file, or: " OXR_ENGINE_NAMES,
     .default_note = "onnxruntime", OXR_FIELD(runtime)},
    {0},
};

const oxr_option oxr_evaluator_options[] = {
    {"rounding", 0, OXR_TAKES_CHOICE, "HOW",
     "the types to which ref, the float64 evaluator, rounds", .choices = "declared none",
     .default_note = "declared", OXR_FIELD(rounding)},
    {"fallback", 0, OXR_TAKES_CHOICE, "NAME", "what runs an operator that ref lacks",
     .choices = "onnxruntime none", .default_note = "onnxruntime in a comparison, else none",
     OXR_FIELD(fallback)},
    {0},
};

const oxr_option oxr_runtime_options[] = {
    {"runtime-option", 0, OXR_TAKES_PAIR, "KEY=VALUE",
     "a setting of the runtime; for ONNX Runtime, a session's entry", .repeat = OXR_REPEATABLE,
     .keyword = "runtime_options", OXR_FIELD(runtime_settings)},
    {"provider", 0, OXR_TAKES_TEXT, "NAME", "ONNX Runtime's providers, as cuda:1 or tensorrt,cuda",
     .default_note = OXR_DEFAULT_PROVIDER, OXR_FIELD(provider)},
    {"provider-option", 0, OXR_TAKES_PAIR, "[NAME:]KEY=VALUE",
     "an option of the first provider, or of NAME", .repeat = OXR_REPEATABLE,
     .keyword = "provider_options", OXR_FIELD(provider_settings)},
    {"provider-lib", 0, OXR_TAKES_PATH, "LIB", "the library of a plugin provider",
     .repeat = OXR_REPEATABLE, OXR_FIELD(provider_libraries)},
    {"threads", 0, OXR_TAKES_COUNT, "N", "ONNX Runtime's threads",
     .default_note = "as the machine allows", .most = 1024, OXR_FIELD(threads)},
    {"timeout", 0, OXR_TAKES_SECONDS, "SECONDS", "for one run; 0 is none",
     .default_note = "300 with a Loop, else none", OXR_FIELD(timeout)},
    {"ort-lib", 0, OXR_TAKES_PATH, "PATH", "ONNX Runtime's library or its folder",
     .default_note = "ONNXRAY_ORT_LIB", OXR_FIELD(ort_library)},
    {"custom-ops", 0, OXR_TAKES_PATH, "LIB", "a library of custom operators",
     .repeat = OXR_REPEATABLE, OXR_FIELD(custom_ops)},
    {0},
};

const oxr_option oxr_memory_options[] = {
    {"memory", 0, OXR_TAKES_SIZE, "SIZE", "the budget for activations", .default_note = "up to 1G",
     OXR_FIELD(memory)},
    {0},
};

const oxr_option oxr_repro_options[] = {
    {"repro", 0, OXR_TAKES_PATH, "DIR", "write a small reproducer, with its inputs, for each fault",
     OXR_FIELD(repro)},
    {0},
};

const oxr_option oxr_tolerance_options[] = {
    {"atol", 0, OXR_TAKES_NUMBER, "X", "judge by a fixed absolute tolerance instead of by rounding",
     OXR_FIELD(atol)},
    {"rtol", 0, OXR_TAKES_NUMBER, "X", "judge by a fixed tolerance relative to each element",
     OXR_FIELD(rtol)},
    {0},
};

const oxr_option oxr_loss_options[] = {
    {"max-error", 0, OXR_TAKES_SHARE, "X", "the loss to allow in any output, as 0.02 or 2%",
     .default_note = "1% in float16, else 5%", OXR_FIELD(max_error)},
    {0},
};

const oxr_option oxr_saving_options[] = {
    {"output", 'o', OXR_TAKES_PATH, "FILE", "save the report (.xml is JUnit)",
     .endings = OXR_REPORT_ENDINGS, .repeat = OXR_REPEATABLE, .reader = OXR_READ_BY_COMMAND},
    {0},
};

const oxr_option oxr_report_options[] = {
    {"all", 0, OXR_TAKES_SWITCH, NULL, "show everything instead of one screen",
     .reader = OXR_READ_BY_COMMAND},
    VERBOSE_ROW("from level 1, the same as --all"),
    JSON_ROW,
    {0},
};

const oxr_option oxr_listing_options[] = {
    VERBOSE_ROW("has no effect"),
    JSON_ROW,
    {0},
};
