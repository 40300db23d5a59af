#include "tolerance/loss.h"

#include "tensor/describe.h"
#include "tolerance/outputs.h"
#include "tolerance/quantizers.h"

#include <float.h>
#include <math.h>

/* Sound models stay well within these: a few roundings of 0.05% in float16, of 0.4% in bfloat16. */
static const double FLOAT16_BOUND = 0.01, COARSE_BOUND = 0.05;
/* Readers compare a score with a threshold, and seldom with one below this. */
static const double LOWEST_THRESHOLD = 0.1;
/* Slices have a scale of their own if all others are this many times larger or smaller. They must
 * be one in FEW at least, since a wide layer may well have some channels that training left dead.
 */
enum { GAP = 8, FEW = 8 };
/* Below this share of the output's size, a slice is what rounding leaves of zero. */
static const double RESIDUE = 1e-6;
/* A slice that varies by less than this share of its size is as good as constant already. */
static const double FLAT = 0.01;
/* A longer axis is a list, not a set of channels. */
enum { LONGEST_AXIS = 1 << 16, MOST_STEPS_BACK = 64 };

double oxr_loss_bound(const oxr_options *options, bool only_float16) {
  return options->max_error > 0 ? options->max_error : only_float16 ? FLOAT16_BOUND : COARSE_BOUND;
}

static bool holds(const oxr_node *node, const char *op_types) {
  const oxr_graph *body;
  for (size_t k = 0; (body = oxr_subgraph(node, k)); k++)
    OXR_EACH (inner, body->nodes)
      if (holds(inner, op_types)) return true;
  return oxr_node_is(node, op_types);
}

/* Whether results of those operators reach the value, in their own units. */
static bool comes_from(const oxr_program *program, int value, const char *op_types, int *budget) {
  const oxr_step *step = oxr_producer(program, value);
  if (!step || --*budget < 0) return false;
  if (holds(step->node, op_types)) return true;
  if (!oxr_is_exact(step->node) &&
      !oxr_node_is(step->node, "Cast Resize ReduceMean QuantizeLinear DequantizeLinear"))
    return false;
  for (size_t i = 0; i < (oxr_node_is(step->node, "Concat") ? step->inputs.count : 1); i++)
    if (comes_from(program, oxr_operand(step, i), op_types, budget)) return true;
  return false;
}

bool oxr_comes_from(const oxr_program *program, int value, const char *op_types) {
  return comes_from(program, value, op_types, &(int){MOST_STEPS_BACK});
}

bool oxr_has_operator(const oxr_program *program, const char *op_types) {
  OXR_EACH (step, program->steps)
    if (step->is_live && holds(step->node, op_types)) return true;
  return false;
}

void oxr_include_precision(oxr_precision_floor *self, const oxr_graph *graph) {
  const oxr_graph *body;
  OXR_EACH (initializer, graph->initializers)
    self->roundoff = fmax(self->roundoff, oxr_roundoff((oxr_dtype)initializer->dtype));
  OXR_EACH (node, graph->nodes) {
    if (!self->bits && oxr_is_quantized_node(node)) self->bits = 8;
    if (oxr_node_is(node, "Cast"))
      self->roundoff =
          fmax(self->roundoff, oxr_roundoff((oxr_dtype)oxr_int_attribute(node, "to", 0)));
    for (size_t k = 0; (body = oxr_subgraph(node, k)); k++) oxr_include_precision(self, body);
  }
}

/* Sums over the elements of some slices that are finite and no mask. r is the reference's. */
typedef struct sums {
  double n, nonzero, r, rr, dd, worst;
  double low, high, got_low, got_high;
} sums;

static const sums NOTHING = {
    .low = INFINITY, .high = -INFINITY, .got_low = INFINITY, .got_high = -INFINITY};

static void join(sums *self, const sums *more) {
  *self = (sums){self->n + more->n,
                 self->nonzero + more->nonzero,
                 self->r + more->r,
                 self->rr + more->rr,
                 self->dd + more->dd,
                 OXR_MAX(self->worst, more->worst),
                 OXR_MIN(self->low, more->low),
                 OXR_MAX(self->high, more->high),
                 OXR_MIN(self->got_low, more->got_low),
                 OXR_MAX(self->got_high, more->got_high)};
}

static double size_of(const sums *self) { return self->n > 0 ? sqrt(self->rr / self->n) : 0; }

typedef struct reading {
  const oxr_tensor *expected, *got;
  bool has_scores, has_distribution; /* from a sigmoid; from a softmax */
  sums whole;
  oxr_loss *loss;
  /* Of the current axis: */
  size_t axis, count;
  sums *slices;
  int *parts; /* for each slice */
} reading;

/* Sums each of `count` slices, whose elements come in runs. */
static void sum_slices(const reading *self, size_t run, size_t count, sums *slices) {
  for (size_t i = 0; i < count; i++) slices[i] = NOTHING;
  size_t slice = 0, left = run;
  for (size_t first = 0; first < self->expected->count; first += OXR_BLOCK) {
    double right[OXR_BLOCK], own[OXR_BLOCK];
    size_t size = OXR_MIN(self->expected->count - first, OXR_BLOCK);
    oxr_decode(self->expected->dtype, self->expected->data, first, size, right);
    oxr_decode(self->got->dtype, self->got->data, first, size, own);
    for (size_t i = 0; i < size; i++) {
      double r = right[i], d = own[i] - r;
      if (isfinite(d) && !oxr_both_masked(r, own[i]))
        join(&slices[slice], &(sums){1, r != 0, r, r * r, d * d, fabs(d), r, r, own[i], own[i]});
      if (--left) continue;
      left = run;
      slice = slice + 1 < count ? slice + 1 : 0;
    }
  }
}

static bool are_scores(const reading *self, const sums *part) {
  return (self->has_scores || self->has_distribution) && part->low >= 0 && part->high <= 1;
}

static bool is_nearly_zero(const reading *self, const sums *part) {
  return self->has_scores && are_scores(self, part) && part->high < LOWEST_THRESHOLD;
}

static double error_of(const reading *self, const sums *part) {
  if (part->rr == 0) return part->worst;
  double error = sqrt(part->dd / part->rr);
  return is_nearly_zero(self, part) ? fmin(error, part->worst) : error;
}

/* Whether the output's quantizer rounds even a score at the threshold to zero. */
static bool is_wiped_out(const reading *self, const sums *part) {
  return self->has_scores && are_scores(self, part) && self->loss->step / 2 > LOWEST_THRESHOLD;
}

static bool became_constant(const reading *self, const sums *slice, const sums *part) {
  if (slice->n < OXR_FEWEST_WITH_SCALE || slice->got_low != slice->got_high ||
      slice->low == slice->high)
    return false;
  double spread = sqrt(fmax(slice->rr / slice->n - pow(slice->r / slice->n, 2), 0));
  if (are_scores(self, part))
    return is_wiped_out(self, part) || slice->high - slice->low >= LOWEST_THRESHOLD;
  return spread >= FLAT * size_of(slice) && GAP * sqrt(slice->dd / slice->n) >= size_of(part);
}

static void include(oxr_slices *slices, size_t position) {
  if (!slices->count++) slices->first = position;
  slices->last = position;
}

static void judge_part(reading *self, int number, bool is_largest) {
  oxr_slices members = {self->axis}, constant = {self->axis};
  oxr_loss *loss = self->loss;
  sums part = NOTHING;
  for (size_t i = 0; i < self->count; i++) {
    if (self->parts[i] != number) continue;
    join(&part, &self->slices[i]);
    include(&members, i);
  }
  bool stands_out = members.count * FEW >= self->count && 2 * part.nonzero >= part.n &&
                    size_of(&part) >= RESIDUE * size_of(&self->whole);
  if (!members.count || !(is_largest || stands_out || are_scores(self, &part))) return;
  for (size_t i = 0; i < self->count; i++)
    if (self->parts[i] == number && became_constant(self, &self->slices[i], &part))
      include(&constant, i);
  bool is_whole = members.count == self->count;
  loss->nearly_zero |= is_nearly_zero(self, &part) && part.dd > 0;
  if (constant.count && !loss->is_constant) {
    loss->is_constant = true;
    loss->is_coarse = is_wiped_out(self, &part);
    loss->slices = constant.count == self->count ? (oxr_slices){0} : constant;
    loss->error = fmax(loss->error, 1);
  }
  if (is_whole || error_of(self, &part) <= loss->error) return;
  loss->error = error_of(self, &part);
  if (!loss->is_constant) loss->slices = members;
}

/* Numbers the parts from 1, by falling size, and returns the last. Scores are part 0. */
static int find_parts(reading *self) {
  enum { SPAN = DBL_MAX_EXP - DBL_MIN_EXP + 1 };
  int parts[SPAN] = {0}, last = 0, empty = SPAN;
  bool all_scores = are_scores(self, &self->whole);
  for (size_t i = 0; i < self->count; i++) {
    double size = size_of(&self->slices[i]);
    self->parts[i] = all_scores || (size > 0 && are_scores(self, &self->slices[i])) ? SPAN
                     : isnormal(size) ? ilogb(size) - DBL_MIN_EXP + 1
                                      : -1;
    if (self->parts[i] >= 0 && self->parts[i] < SPAN) parts[self->parts[i]] = 1;
  }
  for (int exponent = SPAN; exponent-- > 0;) {
    if (parts[exponent]) parts[exponent] = last += empty >= ilogb(GAP);
    empty = parts[exponent] ? 0 : empty + 1;
  }
  for (int *part = self->parts; part < self->parts + self->count; part++)
    if (*part >= 0) *part = *part == SPAN ? 0 : parts[*part];
  return last;
}

static oxr_status read_slices(reading *self, oxr_arena *arena) {
  const oxr_tensor *tensor = self->expected;
  size_t run = tensor->count;
  for (self->axis = 0; self->axis < tensor->rank; self->axis++) {
    self->count = (size_t)tensor->dims[self->axis];
    run /= self->count;
    if (self->count < 2 || self->count > LONGEST_AXIS ||
        tensor->count / self->count < OXR_FEWEST_WITH_SCALE)
      continue;
    OXR_NEW(arena, self->slices, self->count);
    OXR_NEW(arena, self->parts, self->count);
    sum_slices(self, run, self->count, self->slices);
    for (int number = 0, last = find_parts(self); number <= last; number++)
      judge_part(self, number, number == 1);
  }
  return OXR_OK;
}

static double step_of(oxr_output output) {
  int value = output.value;
  const oxr_step *step = oxr_producer(output.program, value);
  if (step && oxr_node_is(step->node, "Cast")) value = oxr_operand(step, 0);
  return fabs(oxr_scale_of(output.program, oxr_codes_behind(output.program, value)).scale);
}

oxr_status oxr_measure_loss(oxr_output expected, oxr_output got, oxr_loss *loss) {
  const oxr_tensor *right = expected.tensor;
  *loss = (oxr_loss){oxr_output_error(right, got.tensor)};
  if (!got.tensor || loss->error == 0 || !oxr_is_real(right->dtype) ||
      !oxr_is_real(got.tensor->dtype) ||
      !oxr_same_shape(oxr_shape_of(right), oxr_shape_of(got.tensor)))
    return OXR_OK;
  if (!oxr_is_float(right->dtype)) {
    loss->error = (double)oxr_count_beyond(right, got.tensor, 0, 0).count / (double)right->count;
    return OXR_OK;
  }
  if (isinf(loss->error) && !(oxr_is_finite(right) && oxr_is_finite(got.tensor))) return OXR_OK;
  reading self = {right, got.tensor,
                  oxr_comes_from(expected.program, expected.value, "Sigmoid HardSigmoid"),
                  oxr_comes_from(expected.program, expected.value, "Softmax"), .loss = loss};
  sum_slices(&self, right->count, 1, &self.whole);
  loss->step = step_of(got);
  loss->error = error_of(&self, &self.whole);
  loss->nearly_zero = is_nearly_zero(&self, &self.whole);
  if (became_constant(&self, &self.whole, &self.whole)) {
    *loss = (oxr_loss){fmax(loss->error, 1), .is_constant = true, is_wiped_out(&self, &self.whole),
                       loss->step};
    return OXR_OK;
  }
  oxr_arena arena = {0};
  oxr_status status = read_slices(&self, &arena);
  oxr_arena_free(&arena);
  return status;
}

void oxr_text_slices(oxr_text *text, oxr_slices slices, const char *output) {
  if (slices.count == 1)
    oxr_text_add(text, "channel %zu", slices.first);
  else if (slices.count == slices.last - slices.first + 1)
    oxr_text_add(text, "channels %zu to %zu", slices.first, slices.last);
  else if (slices.count)
    oxr_text_add(text, "%zu of the channels %zu to %zu", slices.count, slices.first, slices.last);
  if (slices.count) oxr_text_add(text, " along axis %zu of ", slices.axis);
  oxr_text_add(text, "the output '");
  oxr_text_safe(text, output);
  oxr_text_add(text, "'");
}

void oxr_text_percent(oxr_text *text, double share) {
  double percent = 100 * share;
  oxr_text_digits(text, percent, percent < 9.95 ? 2 : percent < 999.5 ? 3 : 6);
  oxr_text_add(text, "%%");
}
