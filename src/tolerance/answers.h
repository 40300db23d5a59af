/* What an output means to its reader, and how far two models give the same answers in it:
 * docs/data.md. */
#pragma once

#include "base/options.h"
#include "graph/program.h"

#define OXR_KIND_NAMES "values scores embedding logits probabilities labels boxes sound image"
typedef enum oxr_answer_kind {
  OXR_VALUES,
  OXR_SCORES,
  OXR_EMBEDDING,
  OXR_LOGITS,
  OXR_PROBABILITIES,
  OXR_LABELS,
  OXR_BOXES,
  OXR_SOUND,
  OXR_IMAGE,
  OXR_ANSWER_KINDS
} oxr_answer_kind;

#define OXR_METRIC_NAMES "top1 top5 cosine min_cosine kl flips matched snr"
typedef enum oxr_metric {
  OXR_TOP1,
  OXR_TOP5,
  OXR_COSINE,
  OXR_MIN_COSINE,
  OXR_KL,
  OXR_FLIPS,
  OXR_MATCHED,
  OXR_SNR,
  OXR_METRICS
} oxr_metric;

extern const char *const oxr_kind_names[OXR_ANSWER_KINDS], *const oxr_metric_names[OXR_METRICS];

/* Where a detector keeps its boxes' scores and classes. */
typedef struct oxr_box_layout {
  enum {
    OXR_CLASS_SCORES, /* four coordinates, then a score for each class */
    OXR_OBJECTNESS,   /* the same, with a score for any object before those */
    OXR_SCORE_CLASS,  /* four coordinates, a score, and perhaps a class */
    OXR_INDEXED,      /* the image's index, four coordinates, a class and a score */
    OXR_SEPARATE      /* four coordinates; the scores are another output */
  } form;
  int scores, labels; /* the positions of those outputs, or -1 */
  bool is_list;       /* of final detections, whose order and number mean nothing */
} oxr_box_layout;

/* How one output is read. */
typedef struct oxr_reading {
  oxr_answer_kind kind;
  bool channels_first;  /* classes or coordinates lie along axis 1, and not along the last */
  bool is_distribution; /* scores that add up to 1 already */
  double threshold;
  oxr_box_layout layout;
  int part_of; /* the position of the boxes whose scores or classes it holds, or -1 */
} oxr_reading;

/* kinds.c */

/* Decides how to read each of the program's `values`, from the graph, the names, one sample's
 * `tensors` and --read-as. A tensor may be NULL. */
OXR_RESULT oxr_read_outputs(const oxr_options *options, const oxr_program *program,
                            const oxr_ids *values, const oxr_tensor *const *tensors,
                            oxr_reading *readings, oxr_error *error);

/* The sides and channels of a tensor that can be shown as a picture. */
typedef struct oxr_picture {
  size_t height, width, channels; /* all 0 if it is none */
  bool channels_first;
} oxr_picture;
oxr_picture oxr_as_picture(const oxr_tensor *tensor);

/* answers.c */

/* Sums from which the metrics follow. Ready for use when zeroed. */
typedef struct oxr_tally {
  double part[OXR_METRICS], whole[OXR_METRICS];
  bool applies[OXR_METRICS];
} oxr_tally;

/* Adds the output at `position` of one sample. What `got` lacks counts as a wrong answer. */
OXR_RESULT oxr_tally_answers(oxr_arena *scratch, const oxr_reading *reading, size_t position,
                             const oxr_tensor *const *expected, const oxr_tensor *const *got,
                             oxr_tally *tally);
void oxr_join_tallies(oxr_tally *self, const oxr_tally *more);
/* Returns NaN if the metric does not apply, or nothing was there to count. */
double oxr_metric_of(const oxr_tally *tally, oxr_metric metric);

/* A tensor's vectors along the axis of its classes. */
typedef struct oxr_vectors {
  size_t count, length, stride;
} oxr_vectors;
oxr_vectors oxr_vectors_of(const oxr_reading *reading, const oxr_tensor *tensor);
void oxr_load_vector(const oxr_tensor *tensor, oxr_vectors vectors, size_t index, double *numbers);
/* Returns the position of the first largest number; `count` if there is a NaN. */
size_t oxr_choice_of(const double *numbers, size_t count);
