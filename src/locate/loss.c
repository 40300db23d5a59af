#include "locate/loss.h"

#include "locate/explain.h"
#include "tensor/describe.h"

oxr_status oxr_loss_in_output(const oxr_scope *scope, size_t position, oxr_loss *loss) {
  int partner = scope->reference.program->outputs.items[position],
      value = scope->outputs.items[position];
  const oxr_tensor *expected = scope->reference.run->values[partner];
  const oxr_loss *known = scope->locator->losses;
  *loss = known ? known[position] : (oxr_loss){NAN};
  if (known || !expected || oxr_all_nan(expected)) return OXR_OK;
  return oxr_measure_loss((oxr_output){scope->reference.program, partner, expected},
                          (oxr_output){scope->candidate.program, value,
                                       value < 0 ? NULL : scope->candidate.run->values[value]},
                          loss);
}

static oxr_precision_floor precision_of(const oxr_scope *scope, const oxr_side *side) {
  const oxr_program *program = side->program;
  oxr_precision_floor self = {0, oxr_roundoff(OXR_FLOAT32)};
  for (int i = 0; i < (int)program->steps.count; i++) {
    if (!program->steps.items[i].is_live) continue;
    int bits = oxr_quantization_bits(program, &(oxr_region){{&i, 1, 1}});
    if (bits && (!self.bits || bits < self.bits)) self.bits = bits;
    const oxr_graph *body;
    for (size_t k = 0; (body = oxr_subgraph(program->steps.items[i].node, k)); k++)
      oxr_include_precision(&self, body);
  }
  for (size_t i = 0; i < program->values.count; i++) {
    const oxr_sketch *sketch =
        side == &scope->reference ? &scope->sketches[i] : &scope->links[i].natural;
    if (program->values.items[i].is_live)
      self.roundoff = fmax(self.roundoff, oxr_roundoff(sketch->dtype));
  }
  return self;
}

double oxr_bound_of(const oxr_scope *scope) {
  const oxr_options *options = scope->locator->job->options;
  oxr_precision_floor ours = precision_of(scope, &scope->candidate),
                      theirs = precision_of(scope, &scope->reference);
  bool quantized = ours.bits && (!theirs.bits || ours.bits < theirs.bits);
  OXR_EACH (finding, scope->findings) quantized |= finding->reason == OXR_WHY_LOWER_PRECISION;
  if (options->max_error == 0 &&
      (options->fixed_tolerance || (!quantized && ours.roundoff <= theirs.roundoff)))
    return INFINITY;
  return oxr_loss_bound(options, !ours.bits && ours.roundoff == oxr_roundoff(OXR_FLOAT16));
}

static bool quantizes_an_input(const oxr_scope *scope, const oxr_draft_finding *finding) {
  const oxr_program *program = scope->candidate.program;
  OXR_EACH (value, finding->values) {
    int codes = oxr_origin_of_codes(program, oxr_codes_behind(program, *value));
    const oxr_step *step = oxr_producer(program, codes);
    if (step && oxr_node_is(step->node, "QuantizeLinear") &&
        oxr_ids_find(&program->inputs, oxr_origin_of_codes(program, oxr_operand(step, 0))) >= 0)
      return true;
  }
  return false;
}

bool oxr_is_outside_calibration(const oxr_scope *scope) {
  /* Independent errors add up in their squares. */
  double saturation = 0, rounding = 0;
  OXR_EACH (finding, scope->findings) {
    if (!oxr_is_quantization(finding->reason) || !isfinite(finding->error)) continue;
    if (finding->error > OXR_HARMLESS && quantizes_an_input(scope, finding)) return true;
    /* The effect of static quantizers cannot be measured where they saturate. */
    bool saturates = finding->reason == OXR_WHY_SATURATION;
    OXR_EACH (node, finding->nodes)
      saturates |=
          finding->reason == OXR_WHY_QUANTIZATION_EXCESS && oxr_node_is(*node, "QuantizeLinear");
    *(saturates ? &saturation : &rounding) += pow(finding->error, 2);
  }
  return saturation > rounding;
}

typedef struct judgement {
  oxr_scope *scope;
  oxr_arena *arena; /* the report's */
  double bound;
  bool is_untypical; /* we made the inputs, and they lie outside the calibration */
  oxr_loss worst;
  const char *output; /* that has it */
  int value;          /* of that output, in the candidate */
  double largest;     /* of all errors; `worst` leaves out a detector that keeps its boxes */
} judgement;

static oxr_status add_constant_slice(const judgement *self, int value, const oxr_loss *loss) {
  const oxr_program *program = self->scope->candidate.program;
  int origin = oxr_origin_of_codes(program, oxr_codes_behind(program, value));
  const oxr_step *step = oxr_producer(program, loss->step > 0 ? origin : value);
  oxr_text text = {.arena = self->arena};
  oxr_text_slices(&text, loss->slices, oxr_value_at(program, value)->name);
  oxr_text_add(&text, " became constant");
  if (loss->is_coarse)
    oxr_text_add(&text,
                 "\nthese are scores from 0 to 1, and its quantizer has the step %.3g; leave "
                 "the nodes that join them with larger values in float",
                 loss->step);
  else if (loss->step > 0)
    oxr_text_add(&text, "\nits quantizer has the step %.3g", loss->step);
  oxr_draft_finding finding = oxr_new_finding(OXR_WHY_CONSTANT_SLICE, true, oxr_text_string(&text));
  OXR_NEED(finding.message);
  finding.effect = loss->error;
  OXR_TRY(oxr_blame_node(self->arena, &finding, step ? step->node : NULL));
  OXR_NEED(finding.tensor =
               oxr_keep(self->scope->locator->report, oxr_value_at(program, value)->name));
  return oxr_merge_finding(self->arena, &self->scope->findings, &finding);
}

static oxr_status remark_on_zeros(const judgement *self, const char *output) {
  oxr_text text = {.arena = self->scope->arena};
  oxr_text_add(&text, "the scores in '");
  oxr_text_safe(&text, output);
  oxr_text_add(&text, "' are nearly zero on these inputs, so their error is measured against their "
                      "range of 1; pass --inputs on which the model finds something");
  return oxr_add_remark(self->scope->locator->report, OXR_WHY_NEARLY_ZERO_OUTPUT,
                        oxr_text_string(&text));
}

/* Finds the worst loss. With `adds_slices`, each output with a constant slice gets a fault. */
static oxr_status read_outputs(judgement *self, bool adds_slices) {
  const oxr_scope *scope = self->scope;
  for (size_t i = 0; i < scope->outputs.count; i++) {
    int value = scope->outputs.items[i];
    oxr_loss loss;
    if (value < 0 || !scope->candidate.run->values[value]) continue;
    OXR_TRY(oxr_loss_in_output(scope, i, &loss));
    const char *name = oxr_value_at(scope->candidate.program, value)->name;
    if (adds_slices && loss.is_constant && (loss.is_coarse || !self->is_untypical))
      OXR_TRY(add_constant_slice(self, value, &loss));
    else if (adds_slices && loss.nearly_zero)
      OXR_TRY(remark_on_zeros(self, name));
    self->largest = fmax(self->largest, loss.error);
    if (!(loss.error > self->worst.error) || (loss.has_boxes && loss.matched >= OXR_BOXES_KEPT))
      continue;
    self->worst = loss;
    self->output = name;
    self->value = value;
  }
  return OXR_OK;
}

static void text_excess(oxr_text *text, const judgement *self) {
  if (isinf(self->worst.error)) {
    oxr_text_add(text, "loses so much that an output has another shape, or is not finite");
    return;
  }
  if (self->worst.has_boxes) {
    oxr_text_add(text, "keeps ");
    oxr_text_percent(text, self->worst.matched);
    oxr_text_add(text, " of the boxes where ");
    oxr_text_percent(text, OXR_BOXES_KEPT);
    oxr_text_add(text, " must match, and ");
  }
  oxr_text_add(text, "loses ");
  oxr_text_percent(text, self->worst.error);
  oxr_text_add(text, " where --max-error allows ");
  oxr_text_percent(text, self->bound);
}

/* Finds the node that adds the most to the worst output. One inside a body counts in any case. */
static oxr_status find_largest_loss(const judgement *self, const oxr_draft_finding **most) {
  const oxr_program *program = self->scope->candidate.program;
  bool *reaches;
  OXR_NEW(self->arena, reaches, program->values.count);
  reaches[self->value] = true;
  for (size_t i = program->steps.count; i-- > 0;) {
    const oxr_step *step = &program->steps.items[i];
    bool is_needed = false;
    OXR_EACH (output, step->outputs) is_needed |= *output >= 0 && reaches[*output];
    OXR_EACH (input, step->inputs)
      if (*input >= 0) reaches[*input] |= is_needed;
  }
  *most = NULL;
  OXR_EACH (finding, self->scope->findings) {
    bool counts = false;
    OXR_EACH (node, finding->nodes)
      OXR_EACH (name, (*node)->outputs) {
        int value = oxr_map_get(&program->by_name, *name);
        counts |= value < 0 ? **name != '\0' : reaches[value];
      }
    if (counts && (!*most || finding->error > (*most)->error)) *most = finding;
  }
  return OXR_OK;
}

/* Adds the fault of the whole model, at the node that adds the most. */
static oxr_status add_excess(const judgement *self) {
  const oxr_draft_finding *most;
  OXR_TRY(find_largest_loss(self, &most));
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text, "in ");
  oxr_text_slices(&text, self->worst.slices, self->output);
  oxr_text_add(&text, ", the model ");
  text_excess(&text, self);
  oxr_text_add(&text, self->worst.has_boxes ? "\n--bound matched=X sets another share"
                      : self->scope->locator->has_data
                          ? "\n--bound judges it by its answers instead"
                          : "\nthat is on generated inputs; real --inputs may lose less, or more");
  if (most) oxr_text_add(&text, "\nno node adds more than this one; ");
  oxr_text_add(&text, "%s`onnxray precision` finds what to keep in float32", most ? "" : "\n");
  oxr_draft_finding finding =
      oxr_new_finding(OXR_WHY_LOSS_OVER_BOUND, true, oxr_text_string(&text));
  OXR_NEED(finding.message);
  finding.effect = self->worst.error;
  for (size_t i = 0; most && i < most->nodes.count; i++)
    OXR_TRY(oxr_blame_node(self->arena, &finding, most->nodes.items[i]));
  finding.error = most ? most->error : NAN;
  finding.counterpart = most ? most->counterpart : NULL;
  return oxr_merge_finding(self->arena, &self->scope->findings, &finding);
}

static oxr_status summarize(const judgement *self, const char **summary) {
  oxr_report *report = self->scope->locator->report;
  oxr_text text = {.arena = self->arena};
  bool all_explained = !report->unchecked.count, constant = false, any = false;
  OXR_EACH (finding, self->scope->findings) {
    all_explained &= finding->reason != OXR_WHY_QUANTIZATION_EXCESS &&
                     finding->reason != OXR_WHY_CONSTANT_CLAMPED;
    constant |= finding->reason == OXR_WHY_CONSTANT_SLICE;
    any |= finding->is_fault;
  }
  oxr_text_add(&text, all_explained ? "converted rightly, but " : "no defect was found, but ");
  if (!any) {
    OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_OUTSIDE_CALIBRATION));
    oxr_text_add(&text, isinf(self->worst.error) ? "an output is lost" : "it loses ");
    if (isfinite(self->worst.error)) oxr_text_percent(&text, self->worst.error);
    oxr_text_add(&text,
                 " on generated inputs that lie outside its calibration; pass real --inputs");
  } else if (constant) {
    oxr_text_add(&text, "part of an output became constant");
  } else {
    oxr_text_add(&text, all_explained ? "" : "it ");
    text_excess(&text, self);
  }
  OXR_NEED(*summary = oxr_text_string(&text));
  return OXR_OK;
}

oxr_status oxr_judge_loss(oxr_scope *scope, const char **summary) {
  oxr_report *report = scope->locator->report;
  judgement self = {scope, &report->arena, oxr_bound_of(scope),
                    !scope->locator->has_data && oxr_is_outside_calibration(scope)};
  bool is_bounded = isfinite(self.bound), has_defect = false, has_fault = false;
  *summary = NULL;
  OXR_TRY(read_outputs(&self, false));
  /* A note on amplified rounding goes by the plain relative error, which no reader may see. */
  size_t kept = 0;
  OXR_EACH (finding, scope->findings)
    if (finding->reason != OXR_WHY_AMPLIFIED || self.largest > OXR_ACCUMULATED_ROUNDING)
      scope->findings.items[kept++] = *finding;
  scope->findings.count = kept;
  OXR_EACH (finding, scope->findings) {
    bool is_loss = oxr_is_loss(finding->reason);
    if (finding->needs_harm &&
        ((is_loss && is_bounded ? self.worst.error <= self.bound : self.largest <= OXR_HARMLESS) ||
         (is_loss && self.is_untypical)))
      finding->is_fault = false;
    has_fault |= finding->is_fault;
    has_defect |= finding->is_fault && !(is_loss && finding->needs_harm);
  }
  if (has_defect) return OXR_OK;
  size_t before = scope->findings.count;
  if (is_bounded || !self.worst.is_constant) OXR_TRY(read_outputs(&self, true));
  bool exceeds = is_bounded && self.worst.error > self.bound;
  if (exceeds && !has_fault && scope->findings.count == before && !self.is_untypical)
    OXR_TRY(add_excess(&self));
  return exceeds || scope->findings.count > before ? summarize(&self, summary) : OXR_OK;
}
