#include "locate/rounding.h"

#include "tensor/describe.h"

/* Limits on the relative error of one region. Clean float32 fusions measure up to 1e-6, and the
 * smallest faults that matter, such as a constant off by 0.1%, about 1e-4. */
static const double FLOAT32_LIMIT = 2e-5;
/* A narrow type's rounding of inputs, weights and result comes to one or two roundoffs. */
static const double ROUNDOFFS_ALLOWED = 8;
/* The largest element's error may be this much above the limit on the mean. */
static const double PEAK_FACTOR = 5;
/* One kernel gives the same bits twice, so with one attribute changed next to nothing is noise. */
static const double SAME_KERNEL_LIMIT = 2e-7;
/* Real 8-bit layers lose 1% to 20%, 4-bit ones a little more; beyond these the signal is gone. */
static const double EIGHT_BIT_LIMIT = 0.35, NARROWER_LIMIT = 0.6, FLOAT16_RUIN = 0.25;
/* Quantization adds noise. An error that is mostly a common factor is a wrong scale. */
static const double SMALLEST_GAIN = 0.04, MOSTLY = 0.85;
enum { FEWEST_FOR_GAIN = 32 };
/* The share of an integer result that near-ties between rounded floats may flip. */
static const double TIES = 0.02;
/* Nudging the inputs is one sample of what rounding does; this covers the spread. */
static const double PROBE_MARGIN = 8;

typedef struct precision {
  double roundoff; /* of the narrowest float on either side, and at least float32's */
  int bits;        /* of quantization, or 0 */
  bool reads_floats;
  size_t longest_input;
} precision;

static void include(precision *self, const oxr_sketch *sketch) {
  if (sketch->known && oxr_is_float(sketch->dtype))
    self->roundoff = fmax(self->roundoff, oxr_roundoff(sketch->dtype));
}

/* A body's types are those of its weights and declared values. */
static void include_bodies(precision *self, const oxr_node *node) {
  const oxr_graph *body;
  for (size_t k = 0; (body = oxr_subgraph(node, k)); k++) {
    OXR_EACH (initializer, body->initializers)
      self->roundoff = fmax(self->roundoff, oxr_roundoff((oxr_dtype)initializer->dtype));
    OXR_EACH (inner, body->nodes) include_bodies(self, inner);
  }
}

static precision precision_of(const oxr_evidence *evidence) {
  const oxr_scope *scope = evidence->bench->scope;
  const oxr_check *check = evidence->check;
  precision self = {.roundoff =
                        oxr_roundoff(evidence->explanation->rounded ? OXR_BFLOAT16 : OXR_FLOAT32)};
  for (int side = 0; side < 2; side++) {
    const oxr_program *program = side ? scope->candidate.program : scope->reference.program;
    const oxr_region *region = side ? &check->candidate : &check->reference;
    int bits = oxr_quantization_bits(program, region);
    if (bits && (!self.bits || bits < self.bits)) self.bits = bits;
    OXR_EACH (index, region->steps) {
      const oxr_step *step = &program->steps.items[*index];
      OXR_EACH (value, step->inputs)
        if (*value >= 0)
          include(&self, side ? &scope->links[*value].mended : &scope->sketches[*value]);
      include_bodies(&self, step->node);
    }
  }
  include(&self, &scope->links[check->value].isolated);
  include(&self, &scope->sketches[check->partner]);
  OXR_EACH (value, check->candidate.boundary) {
    const oxr_link *link = &scope->links[*value];
    self.reads_floats |= oxr_is_float(link->mended.dtype);
    self.longest_input = OXR_MAX(self.longest_input, link->mended.count);

    if (link->scale.scale != 0 && link->partner >= 0 &&
        oxr_is_float(scope->sketches[link->partner].dtype) && !self.bits)
      self.bits = 8;
  }
  return self;
}

double oxr_roundoff_in(const oxr_evidence *evidence) { return precision_of(evidence).roundoff; }

oxr_status oxr_nudge(oxr_arena *arena, const oxr_tensor *tensor, double size, uint64_t stream,
                     const oxr_tensor **nudged) {
  *nudged = tensor;
  if (!oxr_is_float(tensor->dtype)) return OXR_OK;
  oxr_tensor *result = oxr_tensor_new(tensor->dtype, oxr_shape_of(tensor));
  OXR_TRY(oxr_tensor_keep(arena, result));
  double largest = oxr_largest(tensor->dtype);
  for (size_t first = 0; first < tensor->count; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    size_t count = OXR_MIN(tensor->count - first, OXR_BLOCK);
    oxr_decode(tensor->dtype, tensor->data, first, count, numbers);
    for (size_t i = 0; i < count; i++) {
      double moved = numbers[i] * (oxr_mix(stream, first + i) & 1 ? 1 + size : 1 - size);
      if (fabs(moved) <= largest) numbers[i] = moved;
    }
    oxr_encode(tensor->dtype, result->data, first, count, numbers);
  }
  *nudged = result;
  return OXR_OK;
}

oxr_status oxr_probe(const oxr_evidence *evidence, double roundoff, uint64_t round,
                     const oxr_tensor **result) {
  const oxr_bench *bench = evidence->bench;
  const oxr_job_context *job = bench->reference->job;
  const oxr_check *check = evidence->check;
  oxr_segment segment = {.program = bench->reference->program, .steps = check->reference.steps};
  *result = NULL;
  oxr_ids sources = check->reference.boundary;
  sources.capacity = 0;
  bool any_float = false;
  OXR_EACH (value, sources)
    any_float |=
        bench->reference->values[*value] && oxr_is_float(bench->reference->values[*value]->dtype);
  for (size_t i = 0; !any_float && i < segment.steps.count; i++)
    OXR_EACH (input, segment.program->steps.items[segment.steps.items[i]].inputs)
      if (*input >= 0 && oxr_value_at(segment.program, *input)->constant)
        OXR_TRY(oxr_ids_add_once(bench->scratch, &sources, *input));
  OXR_EACH (value, sources) {
    oxr_feed feed = {*value, bench->reference->values[*value]};
    if (!feed.tensor) return OXR_OK;
    OXR_TRY(oxr_nudge(bench->scratch, feed.tensor, 2 * roundoff, round << 32 | (uint64_t)*value,
                      &feed.tensor));
    OXR_PUSH(bench->scratch, segment.feeds, feed);
  }
  if (!segment.steps.count) return OXR_OK;
  OXR_PUSH(bench->scratch, segment.wanted, check->partner);
  oxr_attempt attempt;
  OXR_TRY(oxr_run_segment(job, bench->scratch, &segment, OXR_TO_RUN, 0, &attempt));
  if (!attempt.outcome && oxr_comparable(evidence->expected, attempt.results[0]))
    *result = attempt.results[0];
  return OXR_OK;
}

/* A result that cancels, or the sine of a large angle, moves by far more than its type's precision.
 */
static oxr_status probe(const oxr_evidence *evidence, double roundoff, oxr_comparison *sums) {
  const oxr_tensor *moved;
  OXR_TRY(oxr_probe(evidence, roundoff, 0, &moved));
  *sums = moved ? oxr_compare(evidence->expected, moved, OXR_FOR_JUDGEMENT) : (oxr_comparison){0};
  return OXR_OK;
}

static oxr_status rule(oxr_ruling *ruling, oxr_judgement judgement, const char *kind,
                       const char *reason) {
  *ruling = (oxr_ruling){judgement, kind, reason, false};
  return OXR_OK;
}

static oxr_status rule_if_harmful(oxr_ruling *ruling, const char *kind, const char *reason) {
  *ruling = (oxr_ruling){OXR_DIFFERS, kind, reason, true};
  return OXR_OK;
}

static oxr_status weigh_quantization(const oxr_evidence *evidence, precision numbers,
                                     oxr_ruling *ruling) {
  const oxr_comparison *sums = &evidence->sums;
  const oxr_scope *scope = evidence->bench->scope;
  const oxr_program *program = scope->candidate.program;
  const oxr_step *step = oxr_producer(program, evidence->check->value);
  double error = oxr_relative_error(sums),
         gain = error >= SMALLEST_GAIN ? oxr_gain(evidence->expected, evidence->got) : 0;
  if (!oxr_is_float(evidence->expected->dtype))
    return sums->largest_difference <= 1 ? rule(ruling, OXR_LOSES, "quantization", "by one step")
                                         : rule(ruling, OXR_DIFFERS, "value", NULL);

  /* On its own, quantizing is right by definition; only its range can be badly chosen. */
  bool only_rounds =
      oxr_node_is(step->node, "QuantizeLinear") && evidence->check->candidate.steps.count == 1;
  if (!only_rounds && sums->count >= FEWEST_FOR_GAIN && fabs(gain) >= SMALLEST_GAIN &&
      gain * gain >= MOSTLY * error * error) {
    const char *reason = oxr_format(
        evidence->bench->scratch,
        "the result is %.3g times the reference's, which points to a wrong scale", 1 + gain);
    return reason ? rule(ruling, OXR_DIFFERS, "value", reason) : OXR_NO_MEMORY;
  }
  const oxr_tensor *scales = oxr_node_is(step->node, "DequantizeLinear") &&
                                     oxr_value_at(program, evidence->check->value)->is_fixed
                                 ? oxr_constant_operand(program, step, 1)
                                 : NULL;
  if (scales && oxr_is_integer(scope->links[step->inputs.items[0]].mended.dtype) &&
      sqrt(sums->difference_squares / (double)sums->count) >
          2 * fmax(oxr_summarize(scales).max, 0) &&
      error > EIGHT_BIT_LIMIT / 10)
    return rule(ruling, OXR_DIFFERS, "value",
                "the weight is off by more than its quantization step, which points to a wrong "
                "scale or zero point");
  if (error > (numbers.bits >= 8 ? EIGHT_BIT_LIMIT : NARROWER_LIMIT))
    return rule_if_harmful(ruling, "quantization",
                           only_rounds ? "its scale and zero point do not fit the values: they "
                                         "saturate, or fall within a few steps"
                                       : "that is more than quantization explains");
  return rule(ruling, OXR_LOSES, "quantization", NULL);
}

static oxr_status weigh_integers(const oxr_evidence *evidence, precision numbers, bool identical,
                                 oxr_ruling *ruling) {
  bool narrow = numbers.roundoff > oxr_roundoff(OXR_FLOAT32);
  if (!numbers.reads_floats || !oxr_is_real(evidence->got->dtype) ||
      (evidence->explanation->aligned && !identical))
    return rule(ruling, OXR_DIFFERS, "value", NULL);
  size_t flipped = oxr_count_beyond(evidence->expected, evidence->got, 0, 0).count;
  if ((narrow && identical) ||
      ((narrow || numbers.bits) && (double)flipped <= TIES * (double)evidence->got->count))
    return rule(ruling, OXR_LOSES, "rounding", "near-ties fall the other way");
  oxr_comparison nudged;
  OXR_TRY(probe(evidence, numbers.roundoff, &nudged));
  bool explained = evidence->sums.difference_squares <= PROBE_MARGIN * nudged.difference_squares;
  return explained ? rule(ruling, OXR_LOSES, "rounding", "near-ties fall the other way")
                   : rule(ruling, OXR_DIFFERS, "value", NULL);
}

static oxr_status weigh_non_finite(const oxr_evidence *evidence, precision numbers,
                                   oxr_ruling *ruling) {
  bool narrow = numbers.roundoff > oxr_roundoff(OXR_FLOAT32),
       real = oxr_is_real(evidence->got->dtype);
  if (narrow && real && evidence->sums.infinity_mismatches &&
      isinf(oxr_tensor_at(evidence->got, evidence->sums.first_mismatch)))
    return rule(ruling, OXR_DIFFERS, "overflow", "the result leaves the range of its type");
  return rule(ruling, OXR_DIFFERS, evidence->sums.nan_mismatches ? "nan" : "value", NULL);
}

static oxr_status weigh(const oxr_evidence *evidence, oxr_ruling *ruling) {
  const oxr_explanation *explanation = evidence->explanation;
  double error = oxr_relative_error(&evidence->sums), peak = oxr_peak_error(&evidence->sums);
  if (error == 0) return rule(ruling, OXR_AGREES, "value", NULL);
  precision numbers = precision_of(evidence);
  if (isinf(error)) return weigh_non_finite(evidence, numbers, ruling);
  bool narrow = numbers.roundoff > oxr_roundoff(OXR_FLOAT32),
       twins = explanation->aligned && explanation->same_operator;
  size_t differences = explanation->attributes + explanation->constants + explanation->wires;
  bool identical = twins && !differences, edited = twins && differences;

  const oxr_dtype_facts *type = oxr_dtype_of(evidence->expected->dtype);
  bool whole = type->family != OXR_FAMILY_FLOAT && type->family != OXR_FAMILY_COMPLEX &&
               !oxr_is_sequence(evidence->expected);
  if (numbers.bits && !edited &&
      (!whole || (oxr_is_integer(evidence->expected->dtype) && type->bits <= 16)))
    return error <= FLOAT32_LIMIT ? rule(ruling, OXR_AGREES, "value", NULL)
                                  : weigh_quantization(evidence, numbers, ruling);
  if (whole) return weigh_integers(evidence, numbers, identical, ruling);

  /* A long sum gathers error as the root of its length. */
  double terms = (double)numbers.longest_input / (double)evidence->sums.count;
  double limit = (narrow ? ROUNDOFFS_ALLOWED * numbers.roundoff : FLOAT32_LIMIT) +
                 2 * oxr_roundoff(OXR_FLOAT32) * sqrt(terms);
  if (edited && !narrow && differences == explanation->attributes && differences == 1)
    limit = SAME_KERNEL_LIMIT;
  if (error <= limit && peak <= PEAK_FACTOR * limit)
    return rule(ruling, narrow && error > FLOAT32_LIMIT ? OXR_LOSES : OXR_AGREES, "rounding", NULL);
  if (edited && (explanation->constants || explanation->wires || !narrow))
    return rule(ruling, OXR_DIFFERS, "value", NULL);
  if (identical && narrow &&
      !oxr_subgraph(oxr_producer(evidence->bench->candidate->program, evidence->check->value)->node,
                    0))
    return error <= FLOAT16_RUIN
               ? rule(ruling, OXR_LOSES, "rounding", NULL)
               : rule_if_harmful(
                     ruling, "rounding",
                     "the node is the reference's, but its type is too narrow for this result");

  oxr_comparison nudged;
  OXR_TRY(probe(evidence, numbers.roundoff, &nudged));
  double sensitivity = oxr_relative_error(&nudged);
  if (isfinite(sensitivity) && error <= PROBE_MARGIN * sensitivity &&
      peak <= PROBE_MARGIN * oxr_peak_error(&nudged))
    return error <= FLOAT16_RUIN
               ? rule(ruling, OXR_LOSES, "rounding",
                      "the result is this sensitive to the last bit of its inputs")
               : rule_if_harmful(ruling, "rounding",
                                 "the last bit of its inputs decides the result");
  return rule(ruling, OXR_DIFFERS, "value", NULL);
}

/* Whether one of the reference's values left the range of the candidate's type on its way there. */
static bool reads_overflow(const oxr_evidence *evidence) {
  const oxr_bench *bench = evidence->bench;
  OXR_EACH (value, evidence->check->candidate.boundary) {
    int partner = bench->scope->links[*value].partner;
    const oxr_tensor *given = bench->candidate->values[*value],
                     *original = partner < 0 ? NULL : bench->reference->values[partner];
    if (!given || !original || given->count != original->count) continue;
    if (oxr_is_integer(given->dtype) && oxr_is_integer(original->dtype) &&
        given->dtype != original->dtype && oxr_count_beyond(original, given, 0, 0).count)
      return true;
    if (!oxr_is_float(original->dtype) || oxr_roundoff(given->dtype) <= oxr_roundoff(OXR_FLOAT32))
      continue;
    for (size_t i = 0; i < given->count; i++) {
      double number = oxr_tensor_at(given, i);
      if (isinf(number) && !oxr_both_masked(oxr_tensor_at(original, i), number)) return true;
    }
  }
  return false;
}

oxr_status oxr_weigh_rounding(const oxr_evidence *evidence, oxr_ruling *ruling) {
  /* Within a segment the CPU provider hands float16 results on in float32, so the reference may
   * have read other values than those that it shows. */
  if (evidence->check->error > 0 && oxr_is_identical(evidence->bench->scope, evidence->check))
    return rule(ruling, OXR_AGREES, "value", NULL);
  OXR_TRY(weigh(evidence, ruling));
  return ruling->judgement >= OXR_LOSES && reads_overflow(evidence)
             ? rule(ruling, OXR_UNCHECKED, "value", NULL)
             : OXR_OK;
}
