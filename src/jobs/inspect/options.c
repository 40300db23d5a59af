#include "jobs/inspect/options.h"

static const oxr_option NEIGHBOURHOOD_OPTIONS[] = {
    {"around", 0, OXR_TAKES_TEXT, "NAMES", "only the nodes near these nodes or tensors",
     .repeat = OXR_REPEATABLE},
    {"radius", 0, OXR_TAKES_COUNT, "N", "how many edges away they may be", .default_value = "2"},
    {0},
};

const oxr_command oxr_info_command = {
    .name = "info",
    .operands = "MODEL",
    .summary = "show a model on one screen",
    .details =
        "Shows the producer, opsets, inputs and outputs, operators, parameters and external\n"
        "files. It reads no weights.",
    .example = "onnxray info model.onnx",
    .most_operands = 1,
    .tables = OXR_TABLES(oxr_model_options, oxr_saving_options, oxr_report_options),
};

const oxr_command oxr_print_command = {
    .name = "print",
    .operands = "[FORMAT] MODEL",
    .summary = "list a model's nodes, in one of six formats",
    .details = "Works when the weights' file is missing. The formats:\n"
               "  pretty   inputs, weights, nodes, subgraphs and functions (default)\n"
               "  shape    each node with the types and shapes of its inputs and outputs\n"
               "  text     each node, with the edges drawn beside them\n"
               "  printer  ONNX's textual syntax, which onnx.parser reads back\n"
               "  raw      protobuf's text format\n"
               "  dot      a graph for Graphviz; see also `onnxray dot`\n"
               "With --json it gives a row for each node instead.",
    .example = "onnxray print shape model.onnx | less",
    .fewest_operands = 1,
    .most_operands = 2,
    .tables = OXR_TABLES(oxr_listing_options),
};

static const oxr_option DOT_OPTIONS[] = {
    {"output", 'o', OXR_TAKES_PATH, "FILE", "write the graph there instead of printing it",
     .repeat = OXR_ONLY_ONCE, .reader = OXR_READ_BY_COMMAND},
    {"run", 'r', OXR_TAKES_CHOICE, "FORMAT", "have Graphviz draw FILE.FORMAT",
     .choices = "svg png pdf", .reader = OXR_READ_BY_COMMAND},
    {0},
};

const oxr_command oxr_dot_command = {
    .name = "dot",
    .operands = "MODEL",
    .summary = "draw a model, or one node's neighbourhood, with Graphviz",
    .details = "Subgraphs and functions are frames. Weights are written into the nodes that read\n"
               "them, after the number of the input. --json gives a row for each node.",
    .example = "onnxray dot model.onnx --around node_softmax -o softmax.dot -r svg",
    .fewest_operands = 1,
    .most_operands = 1,
    .tables = OXR_TABLES(DOT_OPTIONS, NEIGHBOURHOOD_OPTIONS, oxr_listing_options),
};

static const oxr_option FIND_OPTIONS[] = {
    {"names", 'n', OXR_TAKES_TEXT, "A,B",
     "tensors or nodes; * and ? match; SHADOW is each redefined name", .repeat = OXR_REPEATABLE},
    {"regex", 'r', OXR_TAKES_REGEX, "REGEX", "tensors or nodes in whose name this occurs"},
    {"op", 0, OXR_TAKES_TEXT, "A,B", "only nodes of these operators", .repeat = OXR_REPEATABLE},
    {"module", 0, OXR_TAKES_TEXT, "NAME", "only nodes in this PyTorch module; * and ? match"},
    {"v2", 0, OXR_TAKES_SWITCH, NULL, "has no effect", .reader = OXR_READ_BY_COMMAND},
    {0},
};

const oxr_command oxr_find_command = {
    .name = "find",
    .operands = "MODEL",
    .summary = "find tensors with their producers and consumers, or nodes",
    .details = "Searches the main graph, subgraphs and functions. It reads no weights.",
    .example = "onnxray find model.onnx --op Softmax --module 'model.layers.1'",
    .most_operands = 1,
    .tables = OXR_TABLES(oxr_model_options, FIND_OPTIONS, NEIGHBOURHOOD_OPTIONS, oxr_saving_options,
                         oxr_report_options),
};

static const oxr_option STATS_OPTIONS[] = {
    {"regex", 'r', OXR_TAKES_REGEX, "REGEX", "only weights in whose name this occurs"},
    {"begin", 'b', OXR_TAKES_COUNT, "N", "pass over the first N weights", .default_value = "0"},
    {"end", 'e', OXR_TAKES_LIMIT, "N", "stop after the first N weights"},
    {0},
};

const oxr_command oxr_stats_command = {
    .name = "stats",
    .operands = "MODEL",
    .summary = "measure a model's weights, and point out odd ones",
    .details =
        "Gives exact moments, extremes, counts and deciles of each initializer and Constant.\n"
        "It notes weights that are all zero, duplicated or outside float16's range.\n"
        "Exit status: 0 no fault, 1 a weight is not finite, 2 it could not be read.",
    .example = "onnxray stats model.onnx -r 'layers\\.0\\.' -o weights.xlsx",
    .most_operands = 1,
    .tables = OXR_TABLES(oxr_model_options, STATS_OPTIONS, oxr_saving_options, oxr_report_options),
};
