#include "locate/deployment.h"

#include "locate/black_box/deployed.h"
#include "locate/session.h"
#include "reduce/declarations.h"

/* The copies of the weights take at most half of the budget. The locator's cache keeps an eighth.
 */
enum { COPIES_SHARE = 2, KEPT_SHARE = 8 };

/* Other kernels round and quantize in other places, so a lossy model's error varies this much. */
static const double LOSS_VARIES = 1.5;
/* Without a wrong declaration, at most this share of the change in the outputs is left. */
static const double CURED = 0.01;

/* Estimates the bytes of the weights that a session makes anew. Optimizers fold what depends on
 * weights alone, rewrite those of convolutions, and widen those that lack kernels. With `prepacks`,
 * kernels copy the rest as well, except for tables. */
static size_t count_copies(const oxr_side *side, bool prepacks) {
  const oxr_program *program = side->program;
  size_t bytes = 0;
  for (int id = 0; id < (int)program->values.count; id++) {
    const oxr_value *value = oxr_value_at(program, id);
    const oxr_step *maker = oxr_producer(program, id);
    if (!value->is_fixed || (maker && oxr_node_is(maker->node, "DequantizeLinear"))) continue;
    size_t size = value->constant ? value->constant->size : side->sizes[id], copies = !!maker;
    OXR_EACH (consumer, value->consumers) {
      const oxr_node *node = program->steps.items[*consumer].node;
      if (oxr_mentions(node->op_type, "conv dequantize") || oxr_subgraph(node, 0) ||
          (prepacks && !oxr_mentions(node->op_type, "gather")))
        copies = 1;
    }
    if (value->constant && oxr_is_narrow(oxr_roundoff(value->constant->dtype))) copies += 2;
    bytes += copies * size;
  }
  return bytes;
}

/* Runs one side within the budget. If it does not fit, the outcome is OXR_OVER_BUDGET. */
static oxr_status run_session(oxr_deployment *self, const oxr_side *side) {
  size_t budget = self->job->options->memory, copies = count_copies(side, true);
  bool lean = copies > budget / COPIES_SHARE;
  if (lean) copies = count_copies(side, false);
  self->attempt.outcome = OXR_OVER_BUDGET;
  if (copies > budget / COPIES_SHARE) return OXR_OK;
  self->settings = (oxr_engine_settings){
      OXR_OPTIMIZED, .memory_limit = budget - copies - budget / KEPT_SHARE, .lean = lean};
  oxr_compiled *compiled;
  OXR_NEW(self->arena, compiled, 1);
  OXR_TRY(oxr_whole_segment(self->arena, side->program, &side->feeds, &self->whole));
  oxr_status status =
      oxr_compile_and_run(self->job, self->arena, &self->whole, &self->settings, compiled);
  if (compiled->attempt.outcome == OXR_SHORT_OF_RESOURCES) return OXR_OK;
  self->attempt = compiled->attempt;
  return status;
}

/* Adds a fault and sets `*found` if the session goes wrong because of what the file declares. */
static oxr_status blame_declarations(const oxr_deployment *self, const char *symptom, bool *found) {
  oxr_arena *lasting = &self->scope->locator->report->arena;
  const oxr_broken_session session = {self->job, &self->whole, self->settings, self->plain,
                                      CURED * fmin(self->change, 1)};
  oxr_draft_finding finding;
  OXR_NEED(symptom);
  OXR_TRY(oxr_blame_declarations(lasting, &session, symptom, &finding));
  *found = finding.message != NULL;
  finding.stops_the_model = self->attempt.outcome != OXR_RAN;
  finding.error = self->plain ? self->change : NAN;
  if (*found) OXR_PUSH(lasting, self->scope->findings, finding);
  return OXR_OK;
}

/* Whether the inputs may not suit an ordinary session: we made them, and the reference fails too.
 */
static oxr_status doubt_inputs(const oxr_deployment *self, bool *doubt) {
  const oxr_scope *scope = self->scope;
  oxr_deployment reference = {self->scope, self->arena, scope->locator->reference_job};
  *doubt = false;
  if (self->attempt.outcome != OXR_FAILED || scope->locator->has_data ||
      oxr_is_foreign(scope->reference.program) ||
      !oxr_engine_has(reference.job->engine, OXR_CAN_OPTIMIZE))
    return OXR_OK;
  OXR_TRY(run_session(&reference, &scope->reference));
  *doubt = reference.attempt.outcome == OXR_FAILED;
  return OXR_OK;
}

static oxr_status blame_failure(const oxr_deployment *self) {
  oxr_text text = {.arena = self->arena};
  bool doubt, found;
  oxr_text_attempt(&text, &self->attempt);
  const char *symptom = oxr_text_string(&text);
  OXR_NEED(symptom);
  OXR_TRY(doubt_inputs(self, &doubt));
  if (doubt)
    return oxr_add_remark(self->scope->locator->report, OXR_WHY_NOT_DEPLOYED,
                          oxr_format(self->arena,
                                     "on the generated inputs, an ordinary session of either model "
                                     "%s; pass --inputs",
                                     symptom));
  OXR_TRY(blame_declarations(self, symptom, &found));
  return found ? OXR_OK : oxr_blame_failing_nodes(self, symptom);
}

/* Whether an output of the session needs no explanation: it is the locator's own, or it is about as
 * close to the reference's as the candidate's expected loss allows. */
static bool is_as_good(const oxr_deployment *self, const oxr_tensor *expected,
                       const oxr_tensor *plain, const oxr_tensor *got) {
  const oxr_options *options = self->job->options;
  if (oxr_tensor_identical(plain, got) ||
      oxr_output_distance(plain, got) <=
          (oxr_is_integer(got->dtype) ? 0 : oxr_path_limit(oxr_roundoff(OXR_FLOAT32))))
    return true;
  double loss = expected ? oxr_output_error(expected, got) : INFINITY;
  if (isinf(loss) || !oxr_is_real(got->dtype)) return false;
  if (options->fixed_tolerance)
    return !oxr_count_beyond(expected, got, options->atol, options->rtol).count;
  return self->is_lossy && loss <= LOSS_VARIES * oxr_output_error(expected, plain) +
                                       oxr_rounding_limit(self->roundoff);
}

static void find_precision(oxr_deployment *self) {
  self->roundoff = oxr_roundoff(OXR_FLOAT32);
  for (size_t i = 0; i < self->whole.program->values.count; i++) {
    const oxr_link *link = &self->scope->links[i];
    self->is_lossy |= link->comparison && link->comparison->status == OXR_LOSES;
    if (oxr_dtype_of(link->natural.dtype)->bits == 16)
      self->roundoff = fmax(self->roundoff, oxr_roundoff(link->natural.dtype));
  }
  self->is_lossy |= oxr_is_narrow(self->roundoff);
}

static bool has_fault(const oxr_scope *scope) {
  OXR_EACH (finding, scope->findings)
    if (finding->is_fault && !finding->needs_harm) return true;
  return false;
}

static oxr_status judge_outputs(oxr_deployment *self) {
  const oxr_scope *scope = self->scope;
  bool good = true, found;
  find_precision(self);
  OXR_NEW(self->arena, self->plain, self->whole.wanted.count);
  for (size_t i = 0; i < self->whole.wanted.count; i++) {
    int value = self->whole.wanted.items[i], position = oxr_ids_find(&scope->outputs, value);
    self->plain[i] = scope->candidate.run->values[value];
    if (!self->plain[i]) return OXR_OK;
    const oxr_tensor *expected =
        position < 0
            ? self->plain[i]
            : scope->reference.run->values[scope->reference.program->outputs.items[position]];
    good = good && is_as_good(self, expected, self->plain[i], self->attempt.results[i]);
    self->change = fmax(self->change, oxr_output_error(self->plain[i], self->attempt.results[i]));
  }
  if (good) return OXR_OK;
  OXR_TRY(oxr_find_race(self, &found));
  if (!found) OXR_TRY(blame_declarations(self, "gives other outputs", &found));
  if (!found) OXR_TRY(oxr_blame_changed_nodes(self));
  /* After a fault, the report's outputs are the session's, which show it. */
  for (size_t i = 0; has_fault(scope) && i < self->whole.wanted.count; i++)
    oxr_execution_give(scope->candidate.run, self->whole.wanted.items[i], self->attempt.results[i]);
  return OXR_OK;
}

static oxr_status deploy(oxr_deployment *self) {
  oxr_report *report = self->scope->locator->report;
  OXR_TRY(run_session(self, &self->scope->candidate));
  if (self->attempt.outcome == OXR_OVER_BUDGET)
    return oxr_add_remark(
        report, OXR_WHY_NOT_DEPLOYED,
        "an ordinary session of the candidate needs more than --memory, so it ran "
        "only without the runtime's optimizations");
  if (self->attempt.outcome) return blame_failure(self);
  if (self->settings.lean)
    OXR_TRY(oxr_add_remark(report, OXR_WHY_NOT_PREPACKED,
                           "the weights pass half of --memory, so the ordinary session ran without "
                           "prepacking them"));
  OXR_TRY(oxr_check_random_nodes(self));
  bool races;
  OXR_TRY(oxr_find_racing_indices(self, &races));
  return races ? OXR_OK : judge_outputs(self);
}

/* Whether the candidate runs whole, and has no fault that would show in the session too. */
static bool is_worth_running(const oxr_scope *scope) {
  if (has_fault(scope)) return false;
  OXR_EACH (code, scope->locator->report->remarks.codes)
    if (oxr_reason_named(*code) == OXR_WHY_REFUSED_AS_A_WHOLE) return false;
  return !scope->candidate.run->failures.count && !oxr_is_foreign(scope->candidate.program) &&
         scope->candidate.program->outputs.count;
}

/* The nodes were held to --atol and --rtol only where they did not run on the target. */
static oxr_status hold_to_tolerance(oxr_scope *scope) {
  const oxr_options *options = scope->locator->job->options;
  oxr_arena *arena = &scope->locator->report->arena;
  for (size_t i = 0; options->fixed_tolerance && i < scope->outputs.count; i++) {
    int value = scope->reference.program->outputs.items[i];
    const oxr_output_evidence evidence = {scope->reference.run->values[value],
                                          scope->candidate.run->values[scope->outputs.items[i]],
                                          .has_tolerance = true, options->atol, options->rtol};
    if (!evidence.expected || oxr_judge_output(&evidence).grade != OXR_OUTPUT_WRONG) continue;
    const char *message =
        oxr_format(arena, "on %s, the output '%s' is off by more than --atol and --rtol allow",
                   scope->locator->target->engine->description,
                   oxr_value_at(scope->reference.program, value)->name);
    OXR_NEED(message);
    OXR_PUSH(arena, scope->findings, oxr_new_finding(OXR_WHY_BEYOND_TOLERANCE, true, message));
    break;
  }
  return OXR_OK;
}

static oxr_status deploy_on_target(oxr_deployment *self, bool is_first) {
  oxr_scope *scope = self->scope;
  oxr_locator *locator = scope->locator;
  oxr_report *report = locator->report;
  const oxr_side *side = &scope->candidate;
  self->whole.program = side->program;
  find_precision(self);
  oxr_deployed_model model = {self->arena,           &report->arena,    locator->target,
                              locator->job,          side->program,     &side->feeds,
                              side->sizes,           side->run->values, self->roundoff,
                              &locator->reproducers, is_first};
  OXR_TRY(oxr_judge_deployed(&model));
  OXR_EACH (finding, model.findings) {
    locator->blames_target |= finding->is_fault;
    OXR_PUSH(&report->arena, scope->findings, *finding);
  }
  OXR_TRY(oxr_whole_segment(self->arena, side->program, &side->feeds, &self->whole));
  for (size_t i = 0; !model.is_random && i < self->whole.wanted.count; i++)
    oxr_execution_give(side->run, self->whole.wanted.items[i],
                       model.results ? model.results[i] : NULL);
  if (!locator->blames_target) OXR_TRY(hold_to_tolerance(scope));
  return model.is_settled ? OXR_OK : oxr_leave_unchecked(report, OXR_WHY_OUTPUTS_DRIFT);
}

oxr_status oxr_check_target(oxr_scope *scope, bool is_first) {
  const oxr_locator *locator = scope->locator;
  if (!is_worth_running(scope)) {
    if (!has_fault(scope)) OXR_TRY(oxr_leave_unchecked(locator->report, OXR_WHY_DOES_NOT_RUN));
    return oxr_add_remark(locator->report, OXR_WHY_NOT_DEPLOYED,
                          oxr_format(scope->arena,
                                     "this was found with %s; `onnxray check` tries the candidate "
                                     "on %s all the same",
                                     locator->job->engine->description,
                                     locator->target->engine->description));
  }
  oxr_arena arena = {0};
  oxr_status status = deploy_on_target(&(oxr_deployment){scope, &arena}, is_first);
  oxr_arena_free(&arena);
  return status;
}

oxr_status oxr_check_deployment(oxr_scope *scope) {
  const oxr_locator *locator = scope->locator;
  OXR_TRY(oxr_explain_random_faults(scope));
  if (locator->target) return oxr_check_target(scope, true);
  if (locator->skips_deployment || !oxr_engine_has(locator->job->engine, OXR_CAN_OPTIMIZE) ||
      !is_worth_running(scope))
    return OXR_OK;
  oxr_arena arena = {0};
  oxr_status status = deploy(&(oxr_deployment){scope, &arena, locator->job});
  oxr_arena_free(&arena);
  return status;
}
