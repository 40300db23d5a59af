/* The flags that several commands share. */
#include "command.h"

const cli_flag cli_model_flags[] = {
    {"input", 'i', "MODEL", "the model, instead of naming it first"}, {0}};

const cli_flag cli_input_flags[] = {
    {"inputs", 'i', "[NAME=]FILE", "npz, npy, safetensors, .pb or an ONNX test folder; repeatable"},
    {0}};

const cli_flag cli_generation_flags[] = {
    {"dim", 0, "NAME=N", "a dimension's size in generated inputs; repeatable", true},
    {"seed", 0, "N", "for generated inputs (default 0)", true},
    {0}};

const cli_flag cli_runtime_flags[] = {
    {"provider", 0, "NAME", "ONNX Runtime's provider: cpu (default), cuda, ...", true},
    {"threads", 0, "N", "ONNX Runtime's threads (default: as the machine allows)", true},
    {"timeout", 0, "SECONDS", "for one run; 0 is none (default: 300 with a Loop, else none)", true},
    {"ort-lib", 0, "PATH", "libonnxruntime.so or its folder (default: ONNXRAY_ORT_LIB)", true},
    {"custom-ops", 0, "LIB", "a library of custom operators; repeatable", true},
    {0}};

const cli_flag cli_saving_flags[] = {
    {"output", 'o', "FILE", "the full report: .html, .csv, .xlsx, .json or .txt; repeatable"}, {0}};

const cli_flag cli_report_flags[] = {
    {"all", 0, NULL, "show everything instead of one screen"},
    {"verbose", 'v', "[LEVEL]", "from level 1, the same as --all", .is_level = true},
    {"json", 0, NULL, "print one JSON object"},
    {0}};
