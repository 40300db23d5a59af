/* oxr_model_compare: matches two models, and turns the edits between them into findings. */
#include "base/parallel.h"
#include "base/sort.h"
#include "jobs/compare/edits.h"
#include "jobs/compare/options.h"

#include <onnxray/inspect.h>

#include <math.h>

/* The most nodes that one finding names. Naming takes quadratic time, and the edit of a rewritten
 * model may cover all its nodes. */
enum { MOST_NODES_NAMED = 256 };

/* Puts faults before notes. In each, edits of the whole model come first, then the rest in the
 * order of the graph. */
static int by_importance(const void *left, const void *right) {
  const oxr_edit *a = left, *b = right;
  if (a->is_note != b->is_note) return a->is_note - b->is_note;
  return a->vertex != b->vertex ? a->vertex - b->vertex : a->order - b->order;
}

static oxr_status add_finding(oxr_differ *self, oxr_edit *edit) {
  oxr_draft_finding finding = oxr_new_finding(edit->reason, !edit->is_note, edit->message);
  finding.nodes = (oxr_node_list){edit->nodes.items, OXR_MIN(edit->nodes.count, MOST_NODES_NAMED)};
  finding.names_its_nodes = true;
  finding.tensor = edit->tensor;
  return oxr_add_finding(self->task->report, &finding);
}

/* Whether two edits have the same kind of node above or below them, as they do in layers. */
static bool in_like_places(const oxr_differ *self, const oxr_edit *a, const oxr_edit *b) {
  if (a->vertex < 0 || b->vertex < 0) return false;
  const oxr_vertex *x = oxr_paired(self, 1, a->vertex), *y = oxr_paired(self, 1, b->vertex);
  return x->above[OXR_OPERATORS_WITHIN_1] == y->above[OXR_OPERATORS_WITHIN_1] ||
         x->below[OXR_OPERATORS_WITHIN_1] == y->below[OXR_OPERATORS_WITHIN_1];
}

static oxr_status fold_repeats(oxr_differ *self) {
  oxr_report *report = self->task->report;
  oxr_map firsts = {0};
  size_t *repeats, *alike;
  bool *shares_module;
  OXR_NEW(self->task->arena, shares_module, self->edits.count);
  OXR_NEW(self->task->arena, repeats, self->edits.count);
  OXR_NEW(self->task->arena, alike, self->edits.count);
  for (size_t i = 0; i < self->edits.count; i++) {
    int first = oxr_map_get(&firsts, self->edits.items[i].gist);
    if (first < 0) {
      OXR_TRY(oxr_map_put(self->task->arena, &firsts, self->edits.items[i].gist, (int)i));
      continue;
    }
    OXR_TRY(oxr_fold_finding(report, i, NULL));
    repeats[first]++;
    alike[first] += in_like_places(self, &self->edits.items[first], &self->edits.items[i]);
    const char *module = report->findings.items[i].module;
    shares_module[first] |= module && oxr_equal(module, report->findings.items[first].module);
  }
  for (size_t i = 0; i < self->edits.count; i++)
    if (repeats[i])
      OXR_TRY(oxr_fold_finding(
          report, i,
          oxr_keep(report,
                   oxr_format(&report->arena, "the same in %zu more %s%s", repeats[i],
                              2 * alike[i] > repeats[i] && !shares_module[i] ? "layer" : "place",
                              oxr_plural(repeats[i])))));
  return OXR_OK;
}

static oxr_status remark_on_count(const oxr_task *task, const char *what, size_t before,
                                  size_t after) {
  if (before == after) return OXR_OK;
  return oxr_add_remark(task->report, OXR_WHY_COUNT_CHANGED,
                        oxr_format(task->arena, "%s is %zu, was %zu", what, after, before));
}

static oxr_status remark_on_uncalled(const oxr_task *task, const oxr_model *model) {
  if (!model->proto.functions.count) return OXR_OK;
  oxr_index index;
  bool *called;
  OXR_TRY(oxr_index_proto(task->arena, model, &model->proto, &index));
  OXR_NEW(task->arena, called, index.scopes.count);
  OXR_EACH (site, index.sites)
    if (site->callee >= 0) called[site->callee] = true;
  for (size_t i = 1; i <= model->proto.functions.count; i++)
    if (!called[i])
      return oxr_add_remark(task->report, OXR_WHY_UNCALLED_FUNCTIONS,
                            oxr_format(task->arena,
                                       "functions that no node calls are not compared, such as %s",
                                       index.scopes.items[i].path));
  return OXR_OK;
}

static size_t defaults_of(const oxr_diagram *diagram) {
  return diagram->flat.graph->inputs.count - diagram->inputs.count;
}

static oxr_status add_remarks(oxr_differ *self) {
  const oxr_task *task = self->task;
  size_t unused[2] = {0};
  for (int side = 0; side < 2; side++)
    OXR_EACH (symbol, self->sides[side].index.symbols)
      unused[side] += oxr_is_weight(symbol) && !symbol->consumers.count && !symbol->is_output;
  if (self->unread)
    OXR_TRY(oxr_add_remark(task->report, OXR_WHY_WEIGHTS_MISSING,
                           oxr_format(task->arena, "%zu weight%s could not be compared: %s",
                                      self->unread, oxr_plural(self->unread),
                                      self->why_unread.message)));
  if (!oxr_get_option(task->options, &oxr_compare_command, "weights").on)
    OXR_TRY(oxr_add_remark(task->report, OXR_WHY_WEIGHTS_NOT_COMPARED,
                           "the values of large and external weights were not compared"));
  if (unused[0] || unused[1])
    OXR_TRY(oxr_add_remark(task->report, OXR_WHY_UNUSED_WEIGHTS,
                           oxr_format(task->arena,
                                      "weights that no node reads are not compared: %zu in the "
                                      "reference, %zu in the candidate",
                                      unused[0], unused[1])));
  OXR_TRY(remark_on_uncalled(task, task->model));
  OXR_TRY(remark_on_uncalled(task, task->other));
  OXR_TRY(remark_on_count(task, "the number of inputs with a default", defaults_of(&self->sides[0]),
                          defaults_of(&self->sides[1])));
  const oxr_model_proto *a = &task->model->proto, *b = &task->other->proto;
  OXR_TRY(remark_on_count(task, "the IR version", (size_t)a->ir_version, (size_t)b->ir_version));
  return remark_on_count(task, "functions are compared inlined; their number", a->functions.count,
                         b->functions.count);
}

static void summarize(oxr_differ *self) {
  oxr_report *report = self->task->report;
  size_t faults = 0, same = 0;
  OXR_EACH (edit, self->edits) faults += !edit->is_note;
  for (int i = 0; i < (int)self->sides[1].vertices.count; i++) {
    const oxr_vertex *vertex = oxr_paired(self, 1, i);
    report->total += vertex->kind == OXR_NODE_VERTEX;
    report->compared += vertex->kind == OXR_NODE_VERTEX && vertex->partner >= 0;
    same +=
        vertex->kind == OXR_NODE_VERTEX && vertex->partner >= 0 && !(self->marks[i] & OXR_EDITED);
  }
  if (faults)
    oxr_text_add(&self->message, "%zu edit%s; %zu of the candidate's %zu nodes are unchanged",
                 faults, oxr_plural(faults), same, report->total);
  else
    oxr_text_add(&self->message, "no difference in %zu node%s%s", report->total,
                 oxr_plural(report->total),
                 self->unread ? ", but weights are missing; --no-weights does without" : "");
  report->summary = oxr_keep_text(report, &self->message);
}

typedef struct diagram_job {
  const oxr_model *model;
  oxr_diagram *diagram;
  oxr_arena arena;
  oxr_status status;
  oxr_error error;
} diagram_job;

static void draw_side(void *context, size_t side) {
  diagram_job *self = (diagram_job *)context + side;
  self->status = oxr_draw_diagram(&self->arena, self->model, self->diagram, &self->error);
}

static void free_jobs(void *jobs) {
  for (int side = 0; side < 2; side++) oxr_arena_free(&((diagram_job *)jobs)[side].arena);
}

static oxr_status draw_both(const oxr_task *task, oxr_diagram sides[2]) {
  diagram_job *jobs;
  OXR_NEW(task->arena, jobs, 2);
  OXR_TRY(oxr_defer(task->arena, free_jobs, jobs));
  jobs[0] = (diagram_job){task->model, &sides[0]};
  jobs[1] = (diagram_job){task->other, &sides[1]};
  oxr_parallel(2, draw_side, jobs);
  const diagram_job *failed = jobs[0].status ? &jobs[0] : &jobs[1];
  if (failed->status) *task->error = failed->error;
  return failed->status;
}

static oxr_status compare(const oxr_task *task) {
  oxr_arena *arena = task->arena;
  oxr_differ self = {task, .message = {.arena = arena}, .gist = {.arena = arena}};
  OXR_TRY(draw_both(task, self.sides));
  bool weights = oxr_get_option(task->options, &oxr_compare_command, "weights").on;
  OXR_TRY(oxr_match_diagrams(arena, self.sides, weights));
  size_t count = self.sides[1].vertices.count, both = count + self.sides[0].vertices.count;
  OXR_NEW(arena, self.marks, count);
  OXR_NEW(arena, self.equal_weight, self.sides[1].index.symbols.count);
  OXR_NEW(arena, self.regions, both);
  for (int i = 0; i < (int)both; i++) self.regions[i] = i;
  for (int i = 0; i < (int)count; i++)
    if (oxr_paired(&self, 1, i)->partner >= 0) OXR_TRY(oxr_compare_pair(&self, i));
  OXR_TRY(oxr_report_regions(&self));
  OXR_TRY(oxr_compare_declarations(&self));
  if (task->report->lacks_memory) return OXR_NO_MEMORY;

  oxr_sort(self.edits.items, self.edits.count, sizeof(oxr_edit), by_importance);
  OXR_EACH (edit, self.edits) OXR_TRY(add_finding(&self, edit));
  OXR_TRY(fold_repeats(&self));
  task->report->type = OXR_COMPARE_REPORT;
  if (self.unread) OXR_TRY(oxr_leave_unchecked(task->report, OXR_WHY_WEIGHTS_MISSING));
  OXR_TRY(add_remarks(&self));
  summarize(&self);
  bool columns = oxr_get_option(task->options, &oxr_compare_command, "columns").on;
  return columns ? oxr_add_columns(&self) : OXR_OK;
}

oxr_status oxr_model_compare(const oxr_model *reference, const oxr_model *candidate,
                             const oxr_options *options, oxr_report **report, oxr_error *error) {
  return oxr_do_task(compare, (oxr_task){reference, candidate, NULL, options, error}, report);
}
