/* Whether results are as accurate as a good kernel would make them. */
#pragma once

#include "jobs/check/checker.h"
#include "tensor/difference.h"

typedef enum oxr_accuracy {
  OXR_ACCURATE,
  OXR_UNDEFINED_RESULT, /* random numbers, or inputs for which ONNX defines no result */
  OXR_QUANTIZED,        /* off by what quantization explains */
  OXR_ABSOLUTE_ONLY,    /* tiny results, as near as a rounding of 1 */
  OXR_TIED,             /* it picks the other of two elements that are equally near */
  OXR_ILL_CONDITIONED,  /* the last bit of the inputs moves the result as much */
  OXR_UNKNOWN_ACCURACY,
  OXR_INACCURATE
} oxr_accuracy;

/* On the worst of a segment's results. */
typedef struct oxr_opinion {
  oxr_accuracy accuracy;
  size_t result;              /* its position among the wanted values */
  oxr_tensor *const *answers; /* what all were compared with; NULL if with nothing */
  oxr_comparison sums;
  double error;      /* infinite for a wrong shape, NaN or infinity */
  double good_error; /* what rounding explains */
  size_t at;         /* the worst element */
  const char *lack;  /* why the accuracy is unknown */
} oxr_opinion;

/* Compares `results` with `answers` by the limits for the segment's operators and types. */
oxr_opinion oxr_weigh_results(const oxr_segment *segment, oxr_tensor *const *answers,
                              oxr_tensor *const *results);
/* Compares them with the float64 evaluator's, and tells a wrong result from a sensitive one. */
OXR_RESULT oxr_ask_evaluator(const oxr_checker *checker, oxr_arena *arena,
                             const oxr_segment *segment, oxr_tensor *const *results,
                             oxr_opinion *opinion);
/* "3 of 8 values differ: the one at [1] is 2, `where` 3" */
void oxr_text_opinion(oxr_text *text, const oxr_opinion *opinion, oxr_tensor *const *results,
                      const char *where);

/* `*lack` is NULL if the evaluator ran the segment, and otherwise says why it did not. */
OXR_RESULT oxr_evaluate_segment(const oxr_checker *checker, oxr_arena *arena,
                                const oxr_segment *segment, oxr_attempt *attempt,
                                const char **lack);
/* Runs the model, without optimizations, just far enough for `values`; -1 among them is skipped. */
OXR_RESULT oxr_fetch(const oxr_checker *checker, oxr_arena *arena, const oxr_feeds *feeds,
                     const oxr_ids *values, oxr_execution **run);
bool oxr_is_finite(const oxr_tensor *tensor);
/* Whether the node only moves or picks elements, so that its result is exact. */
bool oxr_is_exact(const oxr_node *node);
/* What rounding explains in a float result of that roundoff, as a relative error. */
double oxr_rounding_limit(double roundoff);
