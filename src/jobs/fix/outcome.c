/* Writes the report of a fix: its edits with their cost, and what was proved or is left. */
#include "engine/latency.h"
#include "jobs/fix/frozen.h"

#include <inttypes.h>

/* Each model is timed so often, in turns, since a machine's speed drifts. */
enum { TURNS = 2, EDITS_SHOWN = 12, LONGEST_NAME = 40 };

static const oxr_column FOR_JSON[] = {
    {"edit"},          {"description"},
    {"op_type"},       {"nodes", .is_list = true},
    {"cures"},         {"changes_results", true, .is_boolean = true},
    {"seconds", true}, {"cost", true}};
static const oxr_column FOR_TEXT[] = {{"nodes"}, {"edit"}, {"cures"}, {"time"}};
static const oxr_column RESULT[] = {{"written"}, {"seconds_before", true}, {"seconds_after", true}};

/* Edits in a row that use one rewrite. */
typedef struct edit_group {
  size_t first, end;
  double seconds; /* of the model with all edits up to `end`; NaN if it does not run */
} edit_group;
typedef OXR_VECTOR(edit_group) edit_groups;

/* The first group is empty, and stands for the original. */
static oxr_status group_edits(const oxr_fixer *self, edit_groups *groups) {
  OXR_PUSH(self->arena, *groups, (edit_group){0, 0, NAN});
  for (size_t i = 0; i < self->edits.count; i++) {
    const oxr_kept_edit *kept = &self->edits.items[i];
    if (!i || kept->edit.rewrite != kept[-1].edit.rewrite || kept->reason != kept[-1].reason)
      OXR_PUSH(self->arena, *groups, (edit_group){i, i, NAN});
    groups->items[groups->count - 1].end++;
  }
  return OXR_OK;
}

static oxr_status time_group(oxr_fixer *self, oxr_arena *arena, const oxr_tensor_set *inputs,
                             edit_group *group) {
  const oxr_model *model;
  oxr_program *program;
  oxr_feeds feeds;
  oxr_segment whole;
  oxr_compiled *compiled;
  OXR_TRY(oxr_replay_edits(self, arena, group->end, &model));
  OXR_TRY(oxr_program_of_model(arena, model, &program, self->job->error));
  OXR_TRY(oxr_feeds_of_set(arena, program, inputs, &feeds));
  OXR_TRY(oxr_whole_segment(arena, program, &feeds, &whole));
  OXR_NEW(arena, compiled, 1);
  OXR_TRY(oxr_time_segment(self->job, arena, &whole, OXR_WARMUP, 0, compiled));
  if (!compiled->attempt.outcome && compiled->seconds.count)
    group->seconds = fmin(group->seconds, *compiled->seconds.items);
  return OXR_OK;
}

static oxr_status time_groups(oxr_fixer *self, const oxr_round *last, const edit_groups *groups) {
  const oxr_tensor_set *inputs;
  OXR_TRY(oxr_set_of_feeds(self->arena, last->checker.program, &last->checker.inputs.feeds, &inputs,
                           self->job->error));
  /* Only there does the original run too. */
  for (size_t i = self->edits.count; i-- > 0;)
    if (self->edits.items[i].old_inputs) inputs = self->edits.items[i].old_inputs;
  for (int turn = 0; self->edits.count && turn < TURNS; turn++)
    OXR_EACH (group, *groups) {
      oxr_arena scratch = {0};
      oxr_status status = time_group(self, &scratch, inputs, group);
      oxr_arena_free(&scratch);
      if (oxr_ends_job(status)) return status;
    }
  return OXR_OK;
}

static void text_change(oxr_text *text, double before, double after) {
  if (isnan(after)) return;
  oxr_text_seconds(text, after);
  if (!isnan(before)) oxr_text_add(text, ", %+.1f%%", 100 * (after / before - 1));
}

/* The end of a long name is what tells it apart. */
static void text_nodes(oxr_text *text, const oxr_names *nodes) {
  const char *name = nodes->count ? *nodes->items : NULL, *end = name ? name + strlen(name) : NULL;
  if (name && end - name > LONGEST_NAME) {
    oxr_text_add(text, "...");
    name = end - LONGEST_NAME;
  }
  oxr_text_safe(text, name);
  if (nodes->count > 1) oxr_text_add(text, " and %zu more", nodes->count - 1);
}

static oxr_status add_group(const oxr_fixer *self, const edit_group *group, oxr_table *fields,
                            oxr_table *lines) {
  oxr_report *report = self->report;
  const oxr_kept_edit *kept = &self->edits.items[group->first];
  const oxr_rewrite *rewrite = kept->edit.rewrite;
  const char *op_type = kept->op_type, *cures = oxr_reason_code(kept->reason);
  oxr_text text = {.arena = self->arena};
  oxr_names *nodes;
  OXR_NEW(&report->arena, nodes, 1);
  for (const oxr_kept_edit *each = kept; each < self->edits.items + group->end; each++) {
    if (!oxr_equal(each->op_type, op_type) || !rewrite->write) op_type = NULL;
    OXR_EACH (label, each->labels) OXR_PUSH(&report->arena, *nodes, oxr_keep(report, *label));
  }
  OXR_TRY(oxr_add_row(report, fields,
                      (oxr_cell[]){{rewrite->code},
                                   {rewrite->words},
                                   {oxr_keep(report, op_type)},
                                   {.names = nodes},
                                   {cures},
                                   {.number = rewrite->changes != NULL},
                                   {.number = group->seconds},
                                   {.number = group->seconds / group[-1].seconds - 1}}));
  text_nodes(&text, nodes);
  if (op_type) oxr_text_add(&text, " (%s)", op_type);
  const char *where = nodes->count ? oxr_keep_text(report, &text) : "all";
  text_change(&text, group[-1].seconds, group->seconds);
  return oxr_add_row(
      report, lines,
      (oxr_cell[]){{where}, {rewrite->words}, {cures}, {oxr_keep_text(report, &text)}});
}

static oxr_status add_edits(const oxr_fixer *self, const edit_groups *groups, const char *title,
                            const char *path) {
  oxr_report *report = self->report;
  oxr_table *fields, *lines, *result;
  OXR_TRY(oxr_add_section(report, (oxr_section){"edits", NULL, OXR_TABLE(FOR_JSON)}, &fields));
  OXR_TRY(oxr_add_section(report, (oxr_section){NULL, title, OXR_TABLE(FOR_TEXT), EDITS_SHOWN},
                          &lines));
  OXR_EACH (group, *groups)
    if (group->end) OXR_TRY(add_group(self, group, fields, lines));
  OXR_TRY(oxr_add_section(report, (oxr_section){"", NULL, OXR_TABLE(RESULT)}, &result));
  return oxr_add_row(report, result,
                     (oxr_cell[]){{oxr_keep(report, path)},
                                  {.number = groups->items->seconds},
                                  {.number = groups->items[groups->count - 1].seconds}});
}

/* Takes over the findings, the remarks and the inputs of an inner report. */
static oxr_status adopt(oxr_report *report, const oxr_report *inner) {
  OXR_EACH (finding, inner->findings) OXR_TRY(oxr_copy_finding(report, *finding));
  OXR_EACH (line, inner->assumptions)
    OXR_PUSH(&report->arena, report->assumptions, oxr_keep(report, *line));
  return oxr_remarks_merge(&report->arena, &report->remarks, &inner->remarks, OXR_NO_REASON);
}

/* Whether a fault is at an operator whose rewrites need to know its sizes, and some are free. */
static bool may_need_sizes(const oxr_fixer *self, const oxr_report *last) {
  bool has_free = false, is_blamed = false;
  OXR_EACH (input, self->original->proto.graph->inputs) {
    const oxr_tensor_type *type = oxr_declared_tensor(input->type);
    for (size_t i = 1; type && type->shape && i < type->shape->dims.count; i++)
      has_free |= !oxr_dim_is_fixed(&type->shape->dims.items[i]);
  }
  OXR_EACH (finding, last->findings)
    is_blamed |= finding->is_fault && finding->op_type &&
                 oxr_among(finding->op_type, "Resize Upsample MaxPool AveragePool DFT STFT");
  return has_free && is_blamed;
}

oxr_status oxr_report_no_cure(oxr_fixer *self, const oxr_report *last) {
  oxr_report *report = self->report;
  edit_groups groups = {0};
  OXR_TRY(adopt(report, last));
  OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_CURE_NOT_PROVED));
  OXR_TRY(group_edits(self, &groups));
  OXR_TRY(add_edits(self, &groups, "Edits that were found:", NULL));
  size_t faults = oxr_count_faults(report);
  report->summary =
      last->type != OXR_CHECK_REPORT
          ? oxr_format(&report->arena,
                       "the edited model is not proved equal to the original, so nothing was "
                       "written\nsbs says: %s",
                       last->summary)
      : faults
          ? oxr_format(&report->arena, "no rewrite cures %zu fault%s, so nothing was written%s",
                       faults, oxr_plural(faults),
                       may_need_sizes(self, last)
                           ? "\nmore rewrites apply at fixed sizes; to declare yours, "
                             "run\n`onnxray extract MODEL --type 'INPUT=float32[N,3,H,W]' -o "
                             "sized.onnx` with numbers for H and W, and fix that"
                           : "")
          : oxr_format(&report->arena,
                       "the model is not proved right, so nothing was written\ncheck says: %s",
                       last->summary);
  return report->summary ? OXR_OK : OXR_NO_MEMORY;
}

oxr_status oxr_report_leftovers(oxr_fixer *self, size_t count) {
  oxr_report *report = self->report;
  edit_groups groups = {0};
  OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_CURE_NOT_PROVED));
  OXR_TRY(group_edits(self, &groups));
  OXR_TRY(add_edits(self, &groups, "Edits that were found:", NULL));
  OXR_NEED(
      report->summary = oxr_format(
          &report->arena,
          "the shapes can be freed, but %zu other node%s may hold the old size, so nothing was "
          "written\n"
          "new sizes would then give wrong results in silence; export again without int() on sizes",
          count, oxr_plural(count)));
  return OXR_OK;
}

static oxr_status remark_on_change(const oxr_fixer *self, const oxr_kept_edit *kept) {
  oxr_text text = {.arena = self->arena};
  for (size_t i = 0; kept->frozen && i < kept->frozen->dims.count; i++) {
    const oxr_frozen_dim *dim = &kept->frozen->dims.items[i];
    oxr_text_add(&text, i ? ", " : "with ");
    oxr_text_safe(&text, dim->name);
    oxr_text_add(&text, "=%" PRId64, dim->size);
  }
  oxr_text_add(&text, "%s%s", text.size ? " it gives the original's results\n" : "",
               kept->edit.rewrite->changes);
  return oxr_add_remark(self->report, OXR_WHY_RESULTS_CHANGED, oxr_text_string(&text));
}

static oxr_status remark_on_changes(const oxr_fixer *self) {
  oxr_report *report = self->report;
  OXR_EACH (kept, self->edits)
    if (kept->edit.rewrite->changes) OXR_TRY(remark_on_change(self, kept));
  return self->edits.count && self->original->proto.functions.count
             ? oxr_add_remark(report, OXR_WHY_FUNCTIONS_INLINED, "its functions are inlined")
             : OXR_OK;
}

oxr_status oxr_report_cure(oxr_fixer *self, const oxr_round *last, const oxr_report *comparison,
                           const char *path) {
  oxr_report *report = self->report;
  oxr_text text = {.arena = &report->arena};
  edit_groups groups = {0};
  bool changes = false;
  OXR_TRY(remark_on_changes(self));
  OXR_TRY(adopt(report, last->checker.report));
  OXR_TRY(group_edits(self, &groups));
  OXR_TRY(time_groups(self, last, &groups));
  if (!isnan(groups.items->seconds)) {
    oxr_text_add(&text, "Edits, to a model that took ");
    oxr_text_seconds(&text, groups.items->seconds);
    oxr_text_add(&text, ":");
  }
  OXR_TRY(add_edits(self, &groups, text.size ? oxr_keep_text(report, &text) : "Edits:", path));
  OXR_EACH (kept, self->edits) changes |= kept->edit.rewrite->changes != NULL;
  oxr_text_add(&text, "wrote ");
  oxr_text_safe(&text, path);
  if (self->edits.count)
    oxr_text_add(&text, " with %zu edit%s", groups.count - 1, oxr_plural(groups.count - 1));
  oxr_text_add(&text, "%s; check finds no fault in it on %s",
               self->edits.count ? "" : ", unchanged", report->runtime);
  if (changes) oxr_text_add(&text, "\nit does not compute what the original does: see the remarks");
  if (comparison)
    oxr_text_add(&text, "\n%sthe float64 evaluator finds it equal to the original, on %zu input%s",
                 changes ? "otherwise " : "", comparison->inputs_tried,
                 oxr_plural(comparison->inputs_tried));
  OXR_NEED(report->summary = oxr_text_string(&text));
  return OXR_OK;
}
