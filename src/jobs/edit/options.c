#include "jobs/edit/options.h"

static const oxr_option LIGHTEN_OPTIONS[] = {
    {"output", 'o', OXR_TAKES_PATH, "FILE", "the light model; the statistics go to FILE.stats",
     .repeat = OXR_ONLY_ONCE, .reader = OXR_READ_BY_COMMAND},
    {"strip", 0, OXR_TAKES_SWITCH, NULL, "drop metadata and doc strings; --no-strip keeps them",
     .default_value = "true"},
    {0},
};

const oxr_command oxr_lighten_command = {
    .name = "lighten",
    .operands = "MODEL -o FILE",
    .summary = "drop a model's large weights, and keep their statistics",
    .details =
        "Drops weights of more than 4,096 elements, also in attributes, and the metadata that\n"
        "holds the author's paths. It lists the large things that have to stay, such as\n"
        "indices and masks. `onnxray unlighten` makes a model that runs from the result.",
    .example = "onnxray lighten model.onnx -o report.onnx",
    .most_operands = 1,
    .tables = OXR_TABLES(oxr_model_options, LIGHTEN_OPTIONS, oxr_report_options),
};

static const oxr_option UNLIGHTEN_OPTIONS[] = {
    {"output", 'o', OXR_TAKES_PATH, "FILE", "the restored model", .repeat = OXR_ONLY_ONCE,
     .reader = OXR_READ_BY_COMMAND},
    {"seed", 0, OXR_TAKES_COUNT, "N", "for the weights", .default_note = "0", OXR_FIELD(seed)},
    {0},
};

const oxr_command oxr_unlighten_command = {
    .name = "unlighten",
    .operands = "MODEL -o FILE",
    .summary = "give a lightened model random weights",
    .details = "The weights have the mean, spread and range that MODEL.stats gives.",
    .example = "onnxray unlighten report.onnx -o model.onnx",
    .most_operands = 1,
    .tables = OXR_TABLES(oxr_model_options, UNLIGHTEN_OPTIONS, oxr_report_options),
};

static const oxr_option EXTRACT_OPTIONS[] = {
    {"output", 'o', OXR_TAKES_PATH, "FILE", "the part, as a model", .repeat = OXR_ONLY_ONCE,
     .reader = OXR_READ_BY_COMMAND},
    {"from", 0, OXR_TAKES_TEXT, "A,B", "the tensors that become inputs",
     .default_note = "the model's", .repeat = OXR_REPEATABLE, .keyword = "inputs"},
    {"to", 0, OXR_TAKES_TEXT, "A,B", "the tensors that become outputs",
     .default_note = "their graph's", .repeat = OXR_REPEATABLE, .keyword = "outputs"},
    {"module", 0, OXR_TAKES_TEXT, "NAME",
     "a PyTorch module or a function call, instead of naming tensors"},
    {"type", 0, OXR_TAKES_PAIR, "NAME=TYPE", "declare an input or output, as in x=float32[n,3]",
     .repeat = OXR_REPEATABLE, .keyword = "types"},
    {0},
};

const oxr_command oxr_extract_command = {
    .name = "extract",
    .operands = "MODEL -o FILE",
    .summary = "cut out the part between tensors, or a module",
    .details =
        "The part may lie inside an If, a Loop or a function. Whatever else it needs from the\n"
        "model's inputs, or from a Loop's, becomes an input too.",
    .example = "onnxray extract model.onnx --module model.layers.3.mlp -o mlp.onnx",
    .most_operands = 1,
    .tables = OXR_TABLES(oxr_model_options, EXTRACT_OPTIONS, oxr_report_options),
};

static const oxr_option PARTITION_OPTIONS[] = {
    {"regex", 'r', OXR_TAKES_REGEX, "REGEX",
     "a function for each value of metadata in which this occurs"},
    {"meta-prefix", 'p', OXR_TAKES_TEXT, "A,B", "how the keys of that metadata start",
     .default_value = "namespace,source["},
    {"module", 0, OXR_TAKES_TEXT, "PATTERN",
     "a function for each PyTorch module that matches, instead"},
    {0},
};

const oxr_command oxr_partition_command = {
    .name = "partition",
    .operands = "MODEL OUTPUT",
    .summary = "move each layer's nodes into a local function",
    .details = "By default there is a function for each layer, such as model.layers.3, or else\n"
               "for each numbered module.\n"
               "An OUTPUT of +.part puts .part before the model's own extension.",
    .example = "onnxray partition model.onnx +.part --module 'model.layers.*.mlp'",
    .fewest_operands = 2,
    .most_operands = 2,
    .tables = OXR_TABLES(PARTITION_OPTIONS, oxr_report_options),
};
