/* Reproducers: a few nodes with their inputs, in a folder for a bug report. No text of the model's
 * goes into a script, and no metadata into a model. */
#pragma once

#include "engine/engine.h"
#include "findings/builder.h"

/* What a reproducer shows, which decides its files. */
typedef enum oxr_symptom {
  /* reference.onnx, candidate.onnx, inputs.npz and repro.json */
  OXR_DIFFERS_FROM_REFERENCE,
  /* model.onnx, inputs.npz, expected.npz and replay.json */
  OXR_REPLAY,
  /* model.onnx, inputs.npz and repro.py; the second also has expected.npz */
  OXR_DOES_NOT_RUN,
  OXR_DIFFERS_FROM_EXPECTED,
  OXR_DIFFERS_WHEN_OPTIMIZED,
  OXR_IS_NOT_FINITE
} oxr_symptom;

typedef struct oxr_reproducer {
  oxr_symptom symptom;
  oxr_segment segment;
  /* For each wanted value, or NULL. They also give the outputs' types. */
  const oxr_tensor *const *expected;
  double tolerance; /* for the script's comparison */
  oxr_type *type;   /* of the first output, if `expected` has another; else NULL */

  /* Of OXR_DIFFERS_FROM_REFERENCE, which has one wanted value. A reference that ONNX cannot express
   * has no program, and `expected` stands for it. */
  oxr_segment reference;
} oxr_reproducer;

/* Copies a reproducer and retains its tensors, if the job is to write any. `*count` counts the
 * copies. Past a limit no copy is made, since they lie outside the memory budget. */
OXR_RESULT oxr_keep_reproducer(const oxr_job_context *job, oxr_arena *arena, size_t *count,
                               const oxr_reproducer *reproducer, const oxr_reproducer **copy);

/* Makes `feeds` the finding's witness, unless it has one or the job writes no reproducers. */
OXR_RESULT oxr_keep_witness(const oxr_job_context *job, oxr_arena *arena,
                            const oxr_program *program, const oxr_feeds *feeds,
                            oxr_draft_finding *finding);

/* Names each feed as the program does. */
OXR_RESULT oxr_set_of_feeds(oxr_arena *arena, const oxr_program *program, const oxr_feeds *feeds,
                            const oxr_tensor_set **set, oxr_error *error);

/* Writes the files into `folder`, in the place of an earlier reproducer's. `description` is the
 * content of its JSON file, if it has one. It fails if a file would replace one of `sources`. */
OXR_RESULT oxr_write_reproducer(const oxr_job_context *job, oxr_arena *arena,
                                const oxr_reproducer *reproducer, const char *description,
                                const char *folder, const oxr_sources *sources);

/* Tells whether a reproducer, as read back from its files, shows a fault. `reference` may be NULL.
 */
typedef oxr_status (*oxr_verifier)(const void *context, oxr_arena *arena,
                                   const oxr_model *reference, const oxr_model *model,
                                   const oxr_tensor_set *inputs, bool *shows);

/* Writes each fault's witness and its verified reproducer, under the folder of --repro. `drafts`
 * are the report's findings, in its order. A fault whose reproducer shows nothing gets a remark
 * instead. */
OXR_RESULT oxr_write_reproducers(const oxr_job_context *job, oxr_report *report,
                                 const oxr_draft_findings *drafts, oxr_verifier verify,
                                 const void *context);
