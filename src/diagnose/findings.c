#include "diagnose/findings.h"

#include "base/output.h"
#include "diagnose/scenes.h"
#include "reference/reference.h"

#include <stdlib.h>
#include <unistd.h>

oxr_status oxr_begin_reading(const oxr_job_inputs *inputs, oxr_report *report, oxr_error *error) {
  for (size_t i = 0; i < OXR_COUNT(inputs->models); i++)
    if (inputs->models[i])
      OXR_TRY(oxr_add_model_sources(&report->arena, &report->sources, inputs->models[i]));
  for (size_t i = 0; i < inputs->set_count; i++)
    if (inputs->sets[i])
      OXR_TRY(oxr_add_sources(&report->arena, &report->sources, &inputs->sets[i]->files));
  return oxr_end_reading(inputs, OXR_OK, error);
}

oxr_status oxr_end_reading(const oxr_job_inputs *inputs, oxr_status status, oxr_error *error) {
  if (status == OXR_CANCELLED) return status;
  for (size_t i = 0; i < OXR_COUNT(inputs->models); i++)
    if (inputs->models[i]) OXR_TRY(oxr_verify_model(inputs->models[i], error));
  for (size_t i = 0; i < inputs->set_count; i++)
    if (inputs->sets[i]) OXR_TRY(oxr_verify_tensors(inputs->sets[i], error));
  return status;
}

static oxr_status start_job(oxr_arena *arena, oxr_job job, const void *arguments,
                            oxr_engine *engine, oxr_report *report) {
  OXR_TRY(oxr_tensor_set_in(&report->arena, &report->tensors));
  OXR_TRY(oxr_open_runner(arena, engine->options, engine->options->runtime, NULL, &engine->runner,
                          engine->error));
  OXR_NEED(report->runtime = oxr_format(&report->arena, "%s", engine->runner->description));
  OXR_TRY(job(arena, engine, arguments, report));
  OXR_EACH (remark, engine->runner->remarks) OXR_TRY(oxr_add_remark(report, *remark));
  report->tensors->sources = report->sources;
  return OXR_OK;
}

oxr_status oxr_do_job(oxr_job job, const void *arguments, oxr_job_inputs inputs,
                      const oxr_options *options, oxr_report **report, oxr_error *error) {
  oxr_arena arena = {0};
  oxr_engine engine = {.options = oxr_options_or_default(options), .error = error};
  *report = calloc(1, sizeof **report);
  oxr_status status = *report ? oxr_begin_reading(&inputs, *report, error) : OXR_NO_MEMORY;
  if (!status)
    status = oxr_end_reading(&inputs, start_job(&arena, job, arguments, &engine, *report), error);
  oxr_arena_free(&arena);
  if (status) {
    oxr_report_free(*report);
    *report = NULL;
  }
  return oxr_finish(status, error);
}

oxr_status oxr_do_task(oxr_status (*job)(const oxr_task *), oxr_task task, oxr_report **report) {
  oxr_arena arena = {0};
  task.arena = &arena;
  task.options = oxr_options_or_default(task.options);
  task.report = calloc(1, sizeof *task.report);
  oxr_status status =
      task.report ? oxr_tensor_set_in(&task.report->arena, &task.report->tensors) : OXR_NO_MEMORY;
  const oxr_job_inputs inputs = {{task.model, task.other}};
  if (!status) status = oxr_begin_reading(&inputs, task.report, task.error);
  if (!status) status = job(&task);
  if (!status && task.other) status = oxr_add_neighbours(task.report, task.other);
  if (!status && task.report->lacks_memory) status = OXR_NO_MEMORY;
  status = oxr_end_reading(&inputs, status, task.error);
  oxr_arena_free(&arena);
  if (status) oxr_report_free(task.report);
  *report = status ? NULL : task.report;
  return oxr_finish(status, task.error);
}

oxr_status oxr_add_section(oxr_report *report, oxr_section section, oxr_table **table) {
  oxr_section *added;
  OXR_NEW(&report->arena, added, 1);
  *added = section;
  *table = &added->table;
  OXR_PUSH(&report->arena, report->sections, added);
  return OXR_OK;
}

const char *oxr_keep(oxr_report *report, const char *text) {
  const char *copy = text ? oxr_copy_text(&report->arena, text, strlen(text)) : NULL;
  report->lacks_memory |= text && !copy;
  return copy;
}

const char *oxr_keep_text(oxr_report *report, oxr_text *text) {
  const char *copy = oxr_keep(report, oxr_text_string(text));
  report->lacks_memory |= !copy;
  text->size = 0;
  return copy;
}

oxr_status oxr_add_row(oxr_report *report, oxr_table *table, const oxr_cell *cells) {
  for (size_t i = 0; i < table->width; i++) OXR_PUSH(&report->arena, table->cells, cells[i]);
  return OXR_OK;
}

oxr_status oxr_add_remark(oxr_report *report, const char *remark) {
  return remark ? oxr_names_add_once(&report->arena, &report->remarks, remark) : OXR_NO_MEMORY;
}

static void free_report(void *report) { oxr_arena_free(&((oxr_report *)report)->arena); }

oxr_status oxr_report_in(oxr_arena *arena, oxr_report **report) {
  OXR_NEW(arena, *report, 1);
  return oxr_defer(arena, free_report, *report);
}

const char *oxr_repro_folder(oxr_report *report, const char *root, size_t finding) {
  return oxr_format(&report->arena, "%s%sfault-%zu", root, oxr_ends_with(root, "/") ? "" : "/",
                    finding + 1);
}

oxr_status oxr_prepare_repro_folder(oxr_arena *arena, const oxr_sources *sources,
                                    const char *folder, oxr_error *error) {
  static const char *const FILES[] = {
      "reference.onnx", "reference.onnx.data", "candidate.onnx",  "candidate.onnx.data",
      "repro.json",     "model.onnx",          "model.onnx.data", "expected.npz",
      "repro.py",       "inputs.npz"};
  const char *paths[OXR_COUNT(FILES)];
  bool is_reproducer = false;
  for (size_t i = 0; i < OXR_COUNT(FILES); i++) {
    OXR_NEED(paths[i] = oxr_format(arena, "%s/%s", folder, FILES[i]));
    OXR_TRY(oxr_spare_sources(sources, paths[i], error));
    is_reproducer |= oxr_among(FILES[i], "repro.json repro.py") && access(paths[i], F_OK) == 0;
  }
  for (size_t i = 0; is_reproducer && i < OXR_COUNT(FILES); i++) unlink(paths[i]);
  return oxr_make_folder(arena, folder, error);
}

oxr_status oxr_set_repro(oxr_report *report, size_t finding, const char *folder) {
  report->findings.items[finding].repro = folder;
  if (folder) return OXR_OK;
  return oxr_add_remark(
      report, oxr_format(&report->arena,
                         "fault %zu has no reproducer: no smaller model was found to show it",
                         finding + 1));
}

oxr_status oxr_blame_nodes(oxr_arena *arena, const oxr_node_list *nodes, oxr_finding *finding) {
  oxr_names labels = {0}, tensors = {0};
  oxr_provenance provenance = {0};
  OXR_EACH (node, *nodes) {
    OXR_TRY(oxr_names_add_once(arena, &labels, oxr_node_label(*node)));
    OXR_EACH (output, (*node)->origin->written->outputs)
      if (**output) OXR_TRY(oxr_names_add_once(arena, &tensors, *output));
    for (const oxr_origin *origin = (*node)->origin; origin; origin = origin->inside)
      OXR_TRY(oxr_read_provenance(arena, origin->written, &provenance));
  }
  OXR_PUSH(arena, labels, NULL);
  OXR_PUSH(arena, tensors, NULL);
  finding->nodes = labels.items;
  finding->tensors = tensors.items;
  finding->module = provenance.module;
  finding->source = provenance.source;
  finding->torch_op = provenance.torch_op;
  if (nodes->count) OXR_NEED(finding->op_type = oxr_format(arena, "%s", nodes->items[0]->op_type));
  return OXR_OK;
}

void oxr_text_node(oxr_text *text, const oxr_node *node) {
  oxr_text_add(text, "node '");
  oxr_text_safe(text, oxr_node_label(node));
  oxr_text_add(text, "' (");
  oxr_text_safe(text, node->op_type);
  oxr_text_add(text, ")");
}

void oxr_text_surroundings(oxr_text *text, const oxr_node *node) {
  for (const oxr_origin *origin = node->origin; origin->inside; origin = origin->inside) {
    oxr_text_add(text, origin == node->origin ? " (in the " : ", in the ");
    oxr_text_safe(text, origin->subgraph ? origin->subgraph : "function");
    oxr_text_add(text, " of ");
    oxr_text_node(text, origin->inside->written);
    if (!origin->inside->inside) oxr_text_add(text, ")");
  }
}

void oxr_text_failure(oxr_text *text, const oxr_failure *failure) {
  const char *verb = failure->outcome == OXR_CRASHED   ? "crashes the runtime"
                     : failure->outcome == OXR_REFUSED ? "cannot be loaded"
                                                       : "fails to run";
  oxr_text_add(text, "%s: %s%s", verb, failure->cause, failure->inputs);
}

const char *oxr_failure_kind(oxr_outcome outcome) {
  return outcome == OXR_CRASHED ? "crash" : "failure";
}

oxr_verdict oxr_report_verdict(const oxr_report *report) { return report->verdict; }

const oxr_finding *oxr_report_finding(const oxr_report *report, size_t index) {
  return index < report->findings.count ? &report->findings.items[index] : NULL;
}

const oxr_tensor_set *oxr_report_tensors(const oxr_report *report) { return report->tensors; }

void oxr_report_free(oxr_report *report) {
  if (report) oxr_arena_free(&report->arena);
  free(report);
}
