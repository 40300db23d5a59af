/* oxr_sbs: the two models' interfaces, the locator between them, and the reproducers. */
#include "locate/sbs.h"

#include "inputs/inputs.h"
#include "locate/repro.h"
#include "locate/rows.h"
#include "locate/verdict.h"
#include "model/describe.h"
#include "reference/reference.h"
#include "runtime/session.h"
#include "tensor/describe.h"

#include <onnxray/diagnose.h>

typedef struct arguments {
  const oxr_model *reference, *candidate;
  const oxr_tensor_set *inputs;
} arguments;

typedef struct comparison {
  oxr_locator locator;
  oxr_program *reference, *candidate;
  oxr_scope *scope;
  bool
      blames_reference; /* the candidate is the runtime's rewrite of it, which the user never saw */
  const char *refusal;  /* of the candidate, by the optimizers */
} comparison;

static oxr_status try_feeds(void *context, oxr_arena *arena, const oxr_feeds *feeds,
                            bool *suitable) {
  comparison *self = context;
  OXR_TRY(oxr_scope_new(arena, &self->locator, self->reference, self->candidate, &self->scope));
  self->scope->reference.feeds = *feeds;
  OXR_TRY(oxr_run_reference(self->scope));
  const oxr_execution *run = self->scope->reference.run;
  *suitable = true;
  OXR_EACH (failure, run->failures) *suitable &= failure->outcome == OXR_REFUSED;
  OXR_EACH (output, self->reference->outputs)
    *suitable &= !run->values[*output] || !oxr_all_nan(run->values[*output]);
  return OXR_OK;
}

static oxr_status feed_candidate_input(const comparison *self, int value, int partner) {
  oxr_scope *scope = self->scope;
  const oxr_value *input = oxr_value_at(self->candidate, value);
  const oxr_tensor *given = scope->reference.run->values[partner];
  const oxr_tensor_type *type = oxr_declared_tensor(input->declared);
  oxr_dtype dtype = type && type->dtype ? (oxr_dtype)type->dtype : given->dtype;
  if (!oxr_fits_shape(input->declared, given) ||
      (dtype != given->dtype && (!oxr_is_real(dtype) || !oxr_is_real(given->dtype)))) {
    oxr_text text = {.arena = scope->arena};
    oxr_text_declared_type(&text, input->declared);
    oxr_text_add(&text, ", but the reference gets ");
    oxr_text_type(&text, given);
    OXR_NEED(oxr_text_string(&text));
    return OXR_FAIL(self->locator.engine->error, OXR_INVALID,
                    "%s: its input '%s' takes %s; give inputs that suit both models",
                    self->candidate->flat->model->label, input->name, text.data);
  }
  oxr_tensor *converted = oxr_tensor_convert(given, dtype);
  OXR_TRY(oxr_tensor_keep(scope->arena, converted));
  OXR_PUSH(scope->arena, scope->candidate.feeds, (oxr_feed){value, converted});
  scope->links[value].partner = partner;
  scope->links[value].pinned = true;
  return OXR_OK;
}

static oxr_status feed_candidate(const comparison *self) {
  oxr_arena *arena = self->scope->arena;
  oxr_ids ours, theirs = {0}, counterparts;
  OXR_TRY(oxr_required_inputs(arena, self->candidate, &ours));
  OXR_EACH (feed, self->scope->reference.feeds) {
    /* A default that the user overrides is overridden on both sides. */
    const oxr_value *input = oxr_value_at(self->reference, feed->value);
    int namesake = oxr_map_get(&self->candidate->by_name, input->name);
    if (input->constant && oxr_ids_find(&self->candidate->inputs, namesake) >= 0)
      OXR_TRY(oxr_ids_add_once(arena, &ours, namesake));
    OXR_PUSH(arena, theirs, feed->value);
  }
  OXR_TRY(
      oxr_match_interface(arena, self->candidate, &ours, self->reference, &theirs, &counterparts));
  for (size_t i = 0; i < ours.count; i++) {
    if (counterparts.items[i] < 0)
      return OXR_FAIL(
          self->locator.engine->error, OXR_INVALID,
          "%s: its input '%s' has no counterpart in %s; compare models with the same inputs",
          self->candidate->flat->model->label, oxr_value_at(self->candidate, ours.items[i])->name,
          self->reference->flat->model->label);
    OXR_TRY(feed_candidate_input(self, ours.items[i], counterparts.items[i]));
  }
  return OXR_OK;
}

static oxr_status add_model_fault(const comparison *self, const char *kind, const char *message,
                                  const oxr_node *node) {
  oxr_arena *arena = &self->locator.report->arena;
  oxr_lead lead = {
      .finding = {.is_fault = true, .kind = kind, .message = message, .error = NAN, .effect = NAN},
      .cause = message};
  OXR_NEED(message);
  if (node) OXR_PUSH(arena, lead.nodes, node);
  return oxr_add_lead(arena, &self->scope->leads, &lead);
}

static oxr_status check_outputs_exist(const comparison *self) {
  oxr_report *report = self->locator.report;
  const oxr_ids *outputs = &self->scope->outputs;
  for (size_t i = 0; i < outputs->count; i++)
    if (outputs->items[i] < 0)
      OXR_TRY(add_model_fault(
          self, "interface",
          oxr_format(&report->arena, "it lacks the reference's output '%s'",
                     oxr_value_at(self->reference, self->reference->outputs.items[i])->name),
          NULL));
  OXR_EACH (output, self->candidate->outputs)
    if (oxr_ids_find(outputs, *output) < 0)
      OXR_TRY(oxr_add_remark(
          report, oxr_format(&report->arena,
                             "the reference has no output like '%s', so that is not checked",
                             oxr_value_at(self->candidate, *output)->name)));
  return OXR_OK;
}

const oxr_node *oxr_node_named_in(const oxr_program *program, const char *message) {
  OXR_EACH (step, program->steps) {
    const char *names[] = {step->node->name,
                           step->node->outputs.count ? step->node->outputs.items[0] : NULL};
    for (size_t i = 0; i < OXR_COUNT(names); i++)
      for (const char *at = message; !oxr_blank(names[i]) && (at = strstr(at, names[i])); at++)
        if (at > message && strchr("('\"", at[-1]) && at[strlen(names[i])] &&
            strchr(")'\"", at[strlen(names[i])]))
          return step->node;
  }
  return NULL;
}

/* Segments leave out what the file declares about its tensors, and a stale type there, as
 * converters to float16 leave, stops the runtime all the same. */
static oxr_status check_loading(const comparison *self) {
  oxr_scope *scope = self->scope;
  oxr_report *report = self->locator.report;
  oxr_attempt ours, theirs;
  if (scope->candidate.run->failures.count) return OXR_OK;
  OXR_TRY(oxr_try_loading(scope->arena, self->locator.engine, self->candidate,
                          &scope->candidate.feeds, &ours));
  if (!ours.outcome) return OXR_OK;
  OXR_TRY(oxr_try_loading(scope->arena, self->locator.reference_engine, self->reference,
                          &scope->reference.feeds, &theirs));
  bool explained = false;
  OXR_EACH (lead, scope->leads) explained |= lead->finding.is_fault;
  if (theirs.outcome || explained || self->locator.engine->runner->widened)
    return oxr_add_remark(
        report, oxr_format(&report->arena, "the runtime refuses %s as a whole: %s",
                           theirs.outcome ? "each file" : "the candidate", ours.cause.message));
  return add_model_fault(
      self, oxr_failure_kind(ours.outcome),
      oxr_format(&report->arena,
                 "each node is right, but the runtime refuses the file as a whole: %s",
                 ours.cause.message),
      oxr_node_named_in(self->candidate, ours.cause.message));
}

/* Some values, such as an optional without content, cannot cross from one segment to the next. A
 * failure that the whole model does not have is ours, and leaves part of it unchecked. */
static oxr_status check_failures(const comparison *self) {
  oxr_scope *scope = self->scope;
  oxr_execution *whole;
  if (!scope->candidate.run->failures.count) return OXR_OK;
  OXR_TRY(oxr_execute(scope->arena, self->locator.engine, self->candidate, &scope->candidate.feeds,
                      &whole));
  if (whole->failures.count || whole->plan.count < self->candidate->steps.count) return OXR_OK;
  size_t kept = 0;
  OXR_EACH (lead, scope->leads)
    if (!oxr_among(lead->finding.kind, "failure crash")) scope->leads.items[kept++] = *lead;
  scope->leads.count = kept;
  oxr_text text = {.arena = scope->arena};
  oxr_text_add(&text,
               "the candidate runs as a whole but not in parts, so nothing is checked from ");
  oxr_text_node(&text,
                self->candidate->steps.items[scope->candidate.run->failures.items[0].step].node);
  oxr_text_add(&text, " on");
  return oxr_add_remark(self->locator.report, oxr_text_string(&text));
}

static oxr_status blame_reference(const comparison *self) {
  OXR_EACH (lead, self->scope->leads) {
    const oxr_check *check =
        lead->values.count ? self->scope->links[lead->values.items[0]].check : NULL;
    if (!check || !check->reference.steps.count) continue;
    lead->nodes = (oxr_node_list){0};
    lead->holder = NULL;
    for (size_t i = check->reference.steps.count; i-- > 0;)
      OXR_PUSH(self->scope->arena, lead->nodes,
               self->reference->steps.items[check->reference.steps.items[i]].node);
  }
  return OXR_OK;
}

static oxr_status compare_models(comparison *self, const arguments *given) {
  oxr_locator *locator = &self->locator;
  oxr_arena *arena = locator->arena;
  OXR_TRY(oxr_program_of_model(arena, given->reference, &self->reference, locator->engine->error));
  OXR_TRY(oxr_program_of_model(arena, given->candidate, &self->candidate, locator->engine->error));
  size_t nodes = (size_t)self->candidate->flat->node_count;
  OXR_NEW(arena, locator->compared, nodes);
  OXR_NEW(arena, locator->listed, nodes);
  OXR_NEW(arena, locator->bodies[0], 2 * (size_t)self->reference->flat->node_count);
  OXR_NEW(arena, locator->bodies[1], 2 * nodes);

  oxr_input_search search = {.program = self->reference,
                             .given = given->inputs,
                             .other = self->candidate,
                             .try_feeds = try_feeds,
                             .context = self};
  OXR_TRY(oxr_choose_inputs(arena, locator->engine, &search));
  OXR_EACH (assumption, search.assumptions)
    OXR_TRY(
        oxr_names_add_once(&locator->report->arena, &locator->report->assumptions, *assumption));
  OXR_TRY(feed_candidate(self));
  OXR_TRY(oxr_match_interface(arena, self->reference, &self->reference->outputs, self->candidate,
                              &self->candidate->outputs, &self->scope->outputs));
  OXR_TRY(oxr_locate(self->scope));
  OXR_TRY(check_failures(self));
  OXR_TRY(check_loading(self));
  OXR_TRY(check_outputs_exist(self));
  if (self->refusal) OXR_TRY(add_model_fault(self, "failure", self->refusal, NULL));
  if (self->blames_reference) OXR_TRY(blame_reference(self));
  return oxr_give_verdict(self->scope);
}

oxr_status oxr_compare_models(oxr_arena *arena, const oxr_engine *reference_engine,
                              const oxr_engine *engine, const oxr_model *reference,
                              const oxr_model *candidate, const oxr_tensor_set *inputs,
                              const oxr_scope **scope) {
  struct {
    comparison comparison;
    oxr_options options;
    oxr_engine engines[2];
  } * own;
  OXR_NEW(arena, own, 1);
  own->options = *engine->options;
  own->options.dims.count = 0;
  own->engines[0] = (oxr_engine){engine->runner, &own->options, engine->error};
  own->engines[1] = (oxr_engine){reference_engine->runner, &own->options, engine->error};
  own->comparison.locator =
      (oxr_locator){&own->engines[0], &own->engines[reference_engine != engine], arena};
  OXR_TRY(oxr_report_in(arena, &own->comparison.locator.report));
  OXR_TRY(compare_models(&own->comparison, &(arguments){reference, candidate, inputs}));
  *scope = own->comparison.scope;
  return OXR_OK;
}

/* Reads the files back and compares them as a user would. */
static oxr_status verify_case(oxr_arena *arena, const oxr_locator *locator, const char *folder,
                              bool *shows) {
  const oxr_engine *engine = locator->engine;
  const char *paths[OXR_CASE_FILES];
  oxr_model *models[2];
  oxr_tensor_set *inputs;
  OXR_TRY(oxr_case_paths(arena, folder, paths));
  for (int side = 0; side < 2; side++) {
    OXR_TRY(oxr_load_model_in(arena, paths[side], &models[side], engine->error));
  }
  OXR_TRY(oxr_tensor_set_in(arena, &inputs));
  OXR_TRY(oxr_tensor_set_load(inputs, paths[2], NULL, engine->error));
  const oxr_scope *scope;
  oxr_status status = oxr_compare_models(arena, locator->reference_engine, engine, models[0],
                                         models[1], inputs, &scope);
  *shows = !status && scope->locator->report->verdict == OXR_VERDICT_FAULT;
  return oxr_is_refusal(status) ? OXR_OK : status;
}

static oxr_status write_reproducer(const comparison *self, oxr_arena *arena, size_t index) {
  const oxr_engine *engine = self->locator.engine;
  oxr_report *report = self->locator.report;
  oxr_finding *finding = &report->findings.items[index];
  const oxr_case *captured = self->scope->leads.items[index].repro;
  const char *folder = oxr_repro_folder(report, engine->options->repro, index);
  OXR_NEED(folder);
  bool shows = false;
  if (captured) {
    OXR_TRY(oxr_write_case(arena, captured, finding, folder, &report->sources, engine->error));
    OXR_TRY(verify_case(arena, &self->locator, folder, &shows));
    if (!shows) OXR_TRY(oxr_discard_case(arena, folder));
  }
  return oxr_set_repro(report, index, shows ? folder : NULL);
}

/* Replaces `*model` by the graph that the runtime makes of it. If it makes none, `*refusal` says
 * why. */
static oxr_status optimize(oxr_arena *arena, const oxr_engine *engine, const char *level,
                           const oxr_model **model, const char **refusal) {
  if (!level || oxr_equal(level, "none")) return OXR_OK;
  if (!engine->runner->release || (*model)->compute)
    return OXR_FAIL(engine->error, OXR_INVALID,
                    "%s: only a model that ONNX Runtime runs can be optimized", (*model)->label);
  oxr_session session;
  OXR_TRY(oxr_optimize_model(engine, arena, *model,
                             oxr_equal(level, "all")     ? OXR_LEVEL_ALL
                             : oxr_equal(level, "basic") ? OXR_LEVEL_BASIC
                                                         : OXR_LEVEL_EXTENDED,
                             &session));
  if (session.graph) {
    OXR_NEED(session.graph->label = oxr_format(arena, "%s, optimized", (*model)->label));
    *model = session.graph;
    return OXR_OK;
  }
  OXR_NEED(*refusal = oxr_format(
               arena, "it does not load at the level '%s': %s\n`onnxray check` finds the cause",
               level, session.attempt.cause.message));
  return OXR_OK;
}

static oxr_status open_reference_engine(oxr_arena *arena, const oxr_engine *engine,
                                        oxr_engine *second) {
  oxr_options *own;
  OXR_NEW(arena, own, 1);
  *own = *engine->options;
  if (own->reference_provider) own->provider = own->reference_provider;
  if (own->reference_ort_library) own->ort_library = own->reference_ort_library;
  second->options = own;
  return oxr_open_runner(arena, own, own->reference_runtime, NULL, &second->runner, engine->error);
}

static const char *describe_side(oxr_arena *arena, const oxr_engine *engine, const char *level) {
  return level ? oxr_format(arena, "%s, optimizing %s", engine->runner->description, level)
               : engine->runner->description;
}

static oxr_status side_by_side(oxr_arena *arena, const oxr_engine *engine, const void *context,
                               oxr_report *report) {
  comparison self = {.locator = {.engine = engine,
                                 .arena = arena,
                                 .report = report,
                                 .wants_cases = engine->options->repro != NULL}};
  oxr_engine second = *engine;
  const oxr_options *options = engine->options;
  const arguments *given = context;
  arguments own = *given;
  bool same = (oxr_equal(options->runtime, "ref") == oxr_equal(options->reference_runtime, "ref") &&
               !options->reference_provider && !options->reference_ort_library) ||
              given->reference->compute;
  self.locator.reference_engine = same ? engine : &second;
  if (!same) OXR_TRY(open_reference_engine(arena, engine, &second));
  if (!same || options->level || options->reference_level) {
    const char *ours = describe_side(arena, engine, options->level),
               *theirs = describe_side(arena, &second, options->reference_level);
    OXR_NEED(ours && theirs &&
             (report->runtime = oxr_format(&report->arena, "%s, against %s", ours, theirs)));
  }
  OXR_TRY(optimize(arena, &second, options->reference_level, &own.reference, &self.refusal));
  if (self.refusal)
    return OXR_FAIL(engine->error, OXR_INVALID, "%s: as the reference, %.*s",
                    given->reference->label, (int)strcspn(self.refusal, "\n"), self.refusal);
  OXR_TRY(optimize(arena, engine, options->level, &own.candidate, &self.refusal));
  if (self.refusal) OXR_NEED(self.refusal = oxr_keep(report, self.refusal));
  self.blames_reference = own.candidate != given->candidate && own.reference == given->candidate;
  oxr_status status = compare_models(&self, &own);
  if (!status)
    OXR_EACH (remark, second.runner->remarks) OXR_TRY(oxr_add_remark(report, *remark));
  for (size_t i = 0; !status && self.locator.wants_cases && i < report->findings.count &&
                     report->findings.items[i].is_fault;
       i++) {
    oxr_arena scratch = {0};
    status = write_reproducer(&self, &scratch, i);
    oxr_arena_free(&scratch);
  }
  return status;
}

oxr_status oxr_sbs(const oxr_model *reference, const oxr_model *candidate,
                   const oxr_tensor_set *inputs, const oxr_options *options, oxr_report **report,
                   oxr_error *error) {
  oxr_options own = *oxr_options_or_default(options);
  if (!own.fallback && (oxr_equal(own.runtime, "ref") || oxr_equal(own.reference_runtime, "ref")))
    own.fallback = "onnxruntime";
  return oxr_do_job(side_by_side, &(arguments){reference, candidate, inputs},
                    (oxr_job_inputs){{reference, candidate}, &inputs, 1}, &own, report, error);
}
