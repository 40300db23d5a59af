/* What a job found. Everything returned from a report lives as long as the report. */
#ifndef ONNXRAY_REPORT_H
#define ONNXRAY_REPORT_H

#include "tensor.h"

typedef struct oxr_report oxr_report;

/* The values are the command's exit statuses. */
typedef enum oxr_verdict {
  OXR_VERDICT_OK = 0,
  OXR_VERDICT_FAULT = 1,
  OXR_VERDICT_UNCHECKED = 2
} oxr_verdict;

/* Only the library makes findings; later releases may add fields at the end. */
typedef struct oxr_finding {
  bool is_fault;              /* otherwise a note: rounding or quantization explains it */
  const char *kind;           /* "value", "shape", "crash", ...: see docs/sbs.md */
  const char *const *tensors; /* the outputs of the blamed nodes; ends with NULL */
  const char *const *nodes;   /* ends with NULL */
  const char *op_type;        /* of the first node; may be NULL, as may the next three */
  const char *module;         /* the PyTorch module */
  const char *source;         /* "file.py:LINE" */
  const char *repro;          /* the folder of a verified reproducer */
  const char *message;
  double error;  /* the relative error born here; NaN if there is none to measure */
  double effect; /* the relative error that it alone causes in the outputs; NaN if not measured */
  const char *torch_op; /* the PyTorch operator, such as "aten.add.Tensor"; may be NULL */
  /* Of oxr_check_model: a smallest set of ONNX Runtime's optimizers whose disabling cures the
   * fault. It ends with NULL, and may itself be NULL. */
  const char *const *optimizers;
  const char *reason; /* a code, finer than `kind`, that survives rewording: see docs/reasons.md */
} oxr_finding;

OXR_API oxr_verdict oxr_report_verdict(const oxr_report *report);
/* Most important first; NULL past the last. */
OXR_API const oxr_finding *oxr_report_finding(const oxr_report *report, size_t index);
/* What oxr_run computed. It is empty for other jobs. */
OXR_API const oxr_tensor_set *oxr_report_tensors(const oxr_report *report);

enum {
  OXR_RENDER_JSON = 1,  /* one JSON object instead of text */
  OXR_RENDER_ALL = 2,   /* every finding and the full table, instead of one screen */
  OXR_RENDER_COLOUR = 4 /* ANSI colours in text */
};
OXR_API OXR_CHECKED oxr_status oxr_report_render(const oxr_report *report, unsigned flags,
                                                 oxr_writer write, void *context, oxr_error *error);
/* Writes the full report as .html, .xlsx, .json or .txt, its main table as .csv, or its verdict and
 * findings as JUnit .xml. A failure leaves `path` as it was, and a file that the job read is
 * refused. */
OXR_API OXR_CHECKED oxr_status oxr_report_save(const oxr_report *report, const char *path,
                                               oxr_error *error);
OXR_API void oxr_report_free(oxr_report *report);

#endif
