/* The targets, by the file that has them. */
#pragma once

#include "fuzz.h"

/* files.c */
void fuzz_protobuf(oxr_span input, fuzz_trace *trace);
void fuzz_json(oxr_span input, fuzz_trace *trace);
void fuzz_npy(oxr_span input, fuzz_trace *trace);
void fuzz_zip(oxr_span input, fuzz_trace *trace);
void fuzz_safetensors(oxr_span input, fuzz_trace *trace);
void fuzz_ort(oxr_span input, fuzz_trace *trace);
void fuzz_profile(oxr_span input, fuzz_trace *trace);

/* models.c */
void fuzz_graph(oxr_span input, fuzz_trace *trace);
void fuzz_evaluator(oxr_span input, fuzz_trace *trace);
void fuzz_locator(oxr_span input, fuzz_trace *trace);

/* answers.c */
void fuzz_protocol(oxr_span input, fuzz_trace *trace);

/* words.c */
void fuzz_text(oxr_span input, fuzz_trace *trace);
