#include "jobs/sbs/options.h"

#define LEVELS "none basic extended all"

static const oxr_option OPTIONS[] = {
    {"expected", 0, OXR_TAKES_PATH, "[NAME=]DATA", "recorded outputs, as the reference",
     .repeat = OXR_REPEATABLE, OXR_FIELD(expected.sources)},
    {"optimize", 0, OXR_TAKES_CHOICE, "LEVEL", "optimize the candidate", .choices = LEVELS,
     .default_note = "none"},
    {0},
};

/* How a reference that is an ONNX model is run. */
static const oxr_option REFERENCE_OPTIONS[] = {
    {"reference-runtime", 0, OXR_TAKES_CHOICE, "NAME", "what runs the reference",
     .choices = "onnxruntime ref", .default_note = "onnxruntime", OXR_FIELD(reference_runtime)},
    {"reference-optimize", 0, OXR_TAKES_CHOICE, "LEVEL", "optimize the reference",
     .choices = LEVELS, .default_note = "none"},
    {"reference-provider", 0, OXR_TAKES_TEXT, "NAME", "the reference's provider",
     .default_note = "the candidate's"},
    {"reference-ort-lib", 0, OXR_TAKES_PATH, "PATH", "the reference's ONNX Runtime library",
     .default_note = "the candidate's"},
    {0},
};

static const oxr_option PYTORCH_OPTIONS[] = {
    {"ep", 'e', OXR_TAKES_PATH, "FILE", "the reference, from torch.export.save or torch.jit.save",
     .reader = OXR_READ_BY_PYTHON,
     .heading =
         "With a PyTorch program as the reference, -i may also be a file from torch.save, loaded\n"
         "with weights_only (default: the program's own examples). Loading a program can run\n"
         "code in it: use only files that you trust."},
    {"onnx", 'm', OXR_TAKES_PATH, "FILE", "the candidate", .reader = OXR_READ_BY_PYTHON},
    {"first", 0, OXR_TAKES_SWITCH, NULL, "first run both models whole, and print their difference",
     .reader = OXR_READ_BY_PYTHON},
    {"sbs", 0, OXR_TAKES_SWITCH, NULL, "compare node by node", .default_value = "true",
     .reader = OXR_READ_BY_PYTHON},
    {"replay-threshold", 's', OXR_TAKES_NUMBER, "X", "replay nodes off by more than X",
     .reader = OXR_READ_BY_PYTHON},
    {"replay-names", 'n', OXR_TAKES_TEXT, "A,B", "replay these results",
     .reader = OXR_READ_BY_PYTHON},
    {"replay-op-types", 't', OXR_TAKES_TEXT, "A,B", "replay these operators",
     .reader = OXR_READ_BY_PYTHON},
    {"replay-folder", 'f', OXR_TAKES_PATH, "DIR", "where replays go", .default_value = "replay",
     .reader = OXR_READ_BY_PYTHON},
    {"replay-prefix-model", 'p', OXR_TAKES_SWITCH, NULL, "replay from the model's own inputs",
     .reader = OXR_READ_BY_PYTHON},
    {"second-run", '2', OXR_TAKES_SWITCH, NULL, "always so: each node gets PyTorch's values",
     .reader = OXR_READ_BY_PYTHON},
    {"reset", 0, OXR_TAKES_TEXT, "A,B", "always so, for every result",
     .reader = OXR_READ_BY_PYTHON},
    {"ratio", 'r', OXR_TAKES_COUNT, "N", "no effect: the table is written once, whole",
     .reader = OXR_READ_BY_PYTHON},
    {0},
};

/* Validates a command line that has one of PYTORCH_OPTIONS. */
static oxr_status check_pytorch_line(const oxr_command_line *line, oxr_error *error) {
  if (!oxr_flag_value(line, "ep"))
    return OXR_FAIL(error, OXR_INVALID,
                    "--%s is for a PyTorch program as the reference; add -e PROGRAM.pt2",
                    oxr_flag_from(line, PYTORCH_OPTIONS)->name);
  if (!oxr_flag_value(line, "onnx") || line->operand_count)
    return OXR_FAIL(error, OXR_INVALID,
                    "sbs -e takes its candidate as -m MODEL.onnx; see `onnxray sbs --help`");
  const oxr_option *unusable = oxr_flag_from(line, REFERENCE_OPTIONS);
  if (!unusable) unusable = oxr_flag_from(line, oxr_generation_options);
  if (!unusable && oxr_flag_value(line, "expected")) unusable = OPTIONS;
  if (unusable)
    return OXR_FAIL(error, OXR_INVALID, "--%s does not apply to a PyTorch program", unusable->name);
  size_t input_files = 0;
  OXR_EACH_FLAG (flag, line)
    if (flag->option == oxr_input_options) input_files++;
  if (input_files > 1) return OXR_FAIL(error, OXR_INVALID, "sbs -e takes --inputs only once");
  return OXR_OK;
}

static oxr_status check_line(const oxr_command_line *line, oxr_error *error) {
  if (line->needs_python) return check_pytorch_line(line, error);
  bool two_ways = oxr_flag_value(line, "runtime") || oxr_flag_value(line, "optimize") ||
                  oxr_flag_from(line, REFERENCE_OPTIONS);
  if (oxr_flag_value(line, "expected"))
    return line->operand_count == 1 && !oxr_flag_from(line, REFERENCE_OPTIONS)
               ? OXR_OK
               : OXR_FAIL(error, OXR_INVALID,
                          "--expected is the reference, so sbs takes one model");
  if (line->operand_count == 2 || (line->operand_count == 1 && two_ways)) return OXR_OK;
  return OXR_FAIL(error, OXR_INVALID,
                  "sbs takes two models, or one and two ways to run it, or one and --expected; see "
                  "`onnxray sbs --help`");
}

const oxr_command oxr_sbs_command = {
    .name = "sbs",
    .operands = "REFERENCE [CANDIDATE]",
    .summary = "name the nodes at which a model departs from a reference",
    .details =
        "Runs both models side by side and reports each fault once, at the node where it\n"
        "starts. Names and node order may differ. Loss from float16 or quantization is a note.\n"
        "One model is compared across two runtimes, providers or levels of optimization.\n"
        "On a folder or a table of --inputs, it scores every sample and locates on the worst.\n"
        "With -e and -m the reference is a PyTorch program, and a finding names its source line.\n"
        "Exit status: 0 no fault, 1 a fault, 2 it could not be checked.",
    .example = "onnxray sbs model.onnx model_int8.onnx --dim batch=1 --repro faults\n"
               "  onnxray sbs model.onnx model_int8.onnx -i photos --bound top1=99%\n"
               "  onnxray sbs model.onnx -i rows.csv --expected predictions.csv\n"
               "  onnxray sbs -e model.pt2 -m model.onnx -i inputs.pt",
    .most_operands = 2,
    .tables = OXR_TABLES(
        oxr_input_options, oxr_generation_options, oxr_probing_options, oxr_repro_options,
        oxr_memory_options, oxr_loss_options, oxr_answer_options, oxr_tolerance_options,
        oxr_engine_options, oxr_evaluator_options, OPTIONS, REFERENCE_OPTIONS, oxr_saving_options,
        oxr_report_options, oxr_runtime_options, oxr_media_options, PYTORCH_OPTIONS),
    .check_line = check_line,
};
