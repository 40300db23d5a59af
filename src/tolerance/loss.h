/* What a model loses in an output, as the output's reader sees it, and how much it may lose. */
#pragma once

#include "base/options.h"
#include "graph/program.h"

/* Returns --max-error, or its default for a model whose only loss is float16's or for any other. */
double oxr_loss_bound(const oxr_options *options, bool only_float16);

/* Fewer elements than this have no scale, only values: any one of them may be near zero. */
enum { OXR_FEWEST_WITH_SCALE = 8 };

/* How low the precision of a model goes. */
typedef struct oxr_precision_floor {
  int bits;        /* of its narrowest quantization, or 0 */
  double roundoff; /* of its narrowest float */
} oxr_precision_floor;

/* Lowers it to what the graph's weights, casts and quantized nodes show, bodies included. */
void oxr_include_precision(oxr_precision_floor *self, const oxr_graph *graph);

/* Whether results of those operators reach the value, in their own units. */
bool oxr_comes_from(const oxr_program *program, int value, const char *op_types);
bool oxr_has_operator(const oxr_program *program, const char *op_types);

/* One side's output. `tensor` may be NULL for the candidate. */
typedef struct oxr_output {
  const oxr_program *program;
  int value;
  const oxr_tensor *tensor;
} oxr_output;

/* Some positions along one axis. With no count, it stands for the whole output. */
typedef struct oxr_slices {
  size_t axis, count, first, last;
} oxr_slices;

typedef struct oxr_loss {
  /* The relative error of the output, or of its worst part that has a scale of its own. For
   * integers it is the share of elements that differ. */
  double error;
  oxr_slices slices; /* that part, or the constant ones */
  bool nearly_zero;  /* scores too small for any reader were measured against their range of 1 */
  bool is_constant;  /* the slices vary only in the reference, and `error` is at least 1 */
  bool is_coarse;    /* they are scores that the output's step wipes out on any input */
  double step;       /* of the output's quantizer, or 0 */
  /* Set by the scoreboard, for a detector's raw output that its boxes may judge instead. */
  bool has_boxes;
  double matched;
} oxr_loss;

/* The share of its boxes that a detector must keep, if the user sets no bound. */
static const double OXR_BOXES_KEPT = 0.9;

OXR_RESULT oxr_measure_loss(oxr_output expected, oxr_output got, oxr_loss *loss);

/* Writes "channels 4 to 21 along axis 1 of the output 'y'", or less for a whole output. */
void oxr_text_slices(oxr_text *text, oxr_slices slices, const char *output);
/* Writes a share as "0.31%". */
void oxr_text_percent(oxr_text *text, double share);
