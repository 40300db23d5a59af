/* oxr_profile_compare: where the time moved between two profiles. */
#include "base/sort.h"
#include "jobs/profile/rows.h"

#include <onnxray/tuning.h>

#include <math.h>
#include <stdlib.h>

enum { NODES_SHOWN = 8, GROUPS_SHOWN = 5 };

static const oxr_column ROWS[] = {{"change", true},
                                  {"seconds_before", true},
                                  {"seconds", true},
                                  {"kernels_before", .is_list = true},
                                  {"kernels", .is_list = true},
                                  {"nodes", .is_list = true},
                                  {"tensors", .is_list = true},
                                  {"module"}};
static const oxr_column RESULT[] = {{"seconds_before", true}, {"seconds", true}, {"ratio", true}};
static const oxr_column GROUPS[] = {
    {"change", true}, {"seconds_before", true}, {"seconds", true}, {"name"}};
static const oxr_column SHOWN[] = {
    {"change", true}, {"before", true}, {"after", true}, {"name"}, {"kernels"}};

/* Rows of either side that compute a tensor of one name. */
typedef struct place {
  int parent;
  double seconds[2];
  oxr_names kernels[2];
  const char *module;      /* from either side, as optimizers drop it */
  const oxr_cell *slowest; /* of the later side, if it has one */
} place;

static int root_of(place *places, int id) {
  while (places[id].parent != id) id = places[id].parent = places[places[id].parent].parent;
  return id;
}

static oxr_status join_by(oxr_arena *arena, place *places, oxr_map *known, int id,
                          const char *name) {
  int other = oxr_map_get(known, name);
  if (other < 0) return oxr_map_put(arena, known, name, id);
  int root = root_of(places, other);
  places[root_of(places, id)].parent = root;
  return OXR_OK;
}

static oxr_status match_rows(oxr_arena *arena, const oxr_cell *const *rows, int count,
                             place *places) {
  oxr_map tensors = {0}, nodes = {0}, inserted = {0};
  for (int id = 0; id < count; id++) {
    const oxr_cell *row = rows[id];
    places[id].parent = id;
    if (oxr_equal(row[OXR_ROW_ORIGIN].text, "inserted")) {
      OXR_TRY(join_by(arena, places, &inserted, id, row[OXR_ROW_KERNEL].text));
      continue;
    }
    OXR_EACH (name, *row[OXR_ROW_TENSORS].names)
      OXR_TRY(join_by(arena, places, &tensors, id, *name));
    OXR_EACH (name, *row[OXR_ROW_NODES].names) OXR_TRY(join_by(arena, places, &nodes, id, *name));
  }
  return OXR_OK;
}

static int largest_change_first(const void *left, const void *right) {
  const place *a = left, *b = right;
  double x = fabs(a->seconds[1] - a->seconds[0]), y = fabs(b->seconds[1] - b->seconds[0]);
  return x != y ? (x < y ? 1 : -1) : a->parent - b->parent;
}

static oxr_status copy_names(oxr_report *report, const oxr_names *names, oxr_cell *cell) {
  oxr_names *copy;
  OXR_NEW(&report->arena, copy, 1);
  OXR_EACH (name, *names) OXR_PUSH(&report->arena, *copy, oxr_keep(report, *name));
  cell->names = copy;
  return OXR_OK;
}

static oxr_status add_shown(oxr_report *report, oxr_table *table, const double seconds[2],
                            const char *name, const char *kernels) {
  /* The runtime counts in microseconds. */
  return oxr_add_row(report, table,
                     (oxr_cell[]){{.number = round((seconds[1] - seconds[0]) * 1e6) / 1e3},
                                  {.number = seconds[0] * 1e3},
                                  {.number = seconds[1] * 1e3},
                                  {name},
                                  {kernels}});
}

static oxr_status add_place(const oxr_task *task, const place *own, oxr_table *shown) {
  oxr_report *report = task->report;
  const oxr_cell *row = own->slowest;
  bool inserted = oxr_equal(row[OXR_ROW_ORIGIN].text, "inserted");
  oxr_cell cells[OXR_COUNT(ROWS)] = {{.number = own->seconds[1] - own->seconds[0]},
                                     {.number = own->seconds[0]},
                                     {.number = own->seconds[1]}};
  const oxr_names none = {0}, *lists[] = {&own->kernels[0], &own->kernels[1],
                                          inserted ? &none : row[OXR_ROW_NODES].names,
                                          inserted ? &none : row[OXR_ROW_TENSORS].names};
  for (size_t i = 0; i < OXR_COUNT(lists); i++)
    OXR_TRY(copy_names(report, lists[i], &cells[3 + i]));
  cells[OXR_COUNT(ROWS) - 1].text = oxr_keep(report, own->module);
  OXR_TRY(oxr_add_row(report, &report->rows, cells));
  oxr_text text = {.arena = task->arena};
  bool same = own->kernels[0].count == own->kernels[1].count;
  for (size_t i = 0; same && i < own->kernels[0].count; i++)
    same = oxr_equal(own->kernels[0].items[i], own->kernels[1].items[i]);
  for (int side = same; side < 2; side++) {
    oxr_text_add(&text, "%s%s", side && !same ? " -> " : "",
                 own->kernels[side].count ? "" : "none");
    oxr_text_list(&text, &own->kernels[side], 2);
  }
  return add_shown(report, shown, own->seconds,
                   inserted ? "(inserted by the runtime)"
                            : oxr_keep(report, row[OXR_ROW_NODES].names->items[0]),
                   oxr_keep_text(report, &text));
}

static oxr_status add_places(const oxr_task *task, const oxr_report *const sides[2],
                             oxr_time_groups *modules, oxr_time_groups *operators) {
  OXR_VECTOR(const oxr_cell *) rows = {0};
  size_t earlier = sides[0]->rows.cells.count / OXR_ROW_WIDTH, kept = 0, shared = 0;
  for (int side = 0; side < 2; side++)
    for (size_t at = 0; at < sides[side]->rows.cells.count; at += OXR_ROW_WIDTH)
      OXR_PUSH(task->arena, rows, &sides[side]->rows.cells.items[at]);
  place *places;
  OXR_NEW(task->arena, places, rows.count);
  OXR_TRY(match_rows(task->arena, rows.items, (int)rows.count, places));
  for (size_t i = 0; i < rows.count; i++) {
    place *own = &places[root_of(places, (int)i)];
    int side = i >= earlier;
    if (!own->kernels[side].count) own->slowest = rows.items[i];
    if (!own->module && !oxr_equal(rows.items[i][OXR_ROW_ORIGIN].text, "inserted"))
      own->module = rows.items[i][OXR_ROW_MODULE].text;
    own->seconds[side] += rows.items[i][OXR_ROW_SECONDS].number;
    OXR_TRY(
        oxr_names_add_once(task->arena, &own->kernels[side], rows.items[i][OXR_ROW_KERNEL].text));
  }
  for (size_t i = 0; i < rows.count; i++) {
    const oxr_cell *row = rows.items[i];
    OXR_TRY(oxr_add_to_group(task->arena, operators, row[OXR_ROW_KERNEL].text, i >= earlier, row));
    OXR_TRY(oxr_add_to_group(task->arena, modules, places[root_of(places, (int)i)].module,
                             i >= earlier, row));
  }
  for (size_t i = 0; i < rows.count; i++) {
    shared += places[i].kernels[0].count && places[i].kernels[1].count;
    if (places[i].slowest) places[kept++] = places[i];
  }
  oxr_sort(places, kept, sizeof *places, largest_change_first);
  oxr_table *shown;
  task->report->rows = OXR_TABLE(ROWS);
  OXR_TRY(oxr_add_section(task->report,
                          (oxr_section){NULL, "Where the time moved, in ms:", OXR_TABLE(SHOWN),
                                        oxr_rows_shown(task->options, NODES_SHOWN)},
                          &shown));
  for (size_t i = 0; i < kept; i++) OXR_TRY(add_place(task, &places[i], shown));
  return 2 * shared < kept ? oxr_add_remark(task->report, OXR_WHY_FEW_COMMON_NAMES,
                                            "the two have few names in common, so go "
                                            "by operators and modules")
                           : OXR_OK;
}

static oxr_status add_groups(const oxr_task *task, oxr_time_groups *groups, const char *key,
                             const char *title) {
  oxr_report *report = task->report;
  oxr_table *exact, *shown;
  oxr_sort_groups(groups);
  OXR_TRY(oxr_add_section(report, (oxr_section){key, NULL, OXR_TABLE(GROUPS)}, &exact));
  OXR_TRY(oxr_add_section(
      report,
      (oxr_section){NULL, title, OXR_TABLE(SHOWN), oxr_rows_shown(task->options, GROUPS_SHOWN)},
      &shown));
  OXR_EACH (group, groups->list) {
    const char *name = oxr_keep(report, group->name);
    OXR_TRY(oxr_add_row(report, exact,
                        (oxr_cell[]){{.number = group->seconds[1] - group->seconds[0]},
                                     {.number = group->seconds[0]},
                                     {.number = group->seconds[1]},
                                     {name}}));
    OXR_TRY(add_shown(report, shown, group->seconds, name, NULL));
  }
  return OXR_OK;
}

static oxr_status summarize(const oxr_task *task, const oxr_report *const sides[2]) {
  const oxr_cell *a = sides[0]->sections.items[0]->table.cells.items,
                 *b = sides[1]->sections.items[0]->table.cells.items;
  double ratio = b[OXR_LATENCY].number / a[OXR_LATENCY].number;
  oxr_table *result;
  OXR_TRY(oxr_add_section(task->report, (oxr_section){"", NULL, OXR_TABLE(RESULT)}, &result));
  OXR_TRY(oxr_add_row(task->report, result,
                      (oxr_cell[]){a[OXR_LATENCY], b[OXR_LATENCY], {.number = ratio}}));
  oxr_text text = {.arena = task->arena};
  if (isfinite(ratio) && ratio > 0) {
    bool apart = b[OXR_LATENCY_LOW].number > a[OXR_LATENCY_HIGH].number ||
                 b[OXR_LATENCY_HIGH].number < a[OXR_LATENCY_LOW].number;
    oxr_text_add(&text, "the second takes ");
    oxr_text_seconds(&text, b[OXR_LATENCY].number);
    oxr_text_add(&text, " a run and the first ");
    oxr_text_seconds(&text, a[OXR_LATENCY].number);
    oxr_text_add(&text, ": ");
    oxr_text_digits(&text, ratio > 1 ? ratio : 1 / ratio, 3);
    oxr_text_add(&text, " times as %s%s", ratio > 1 ? "slow" : "fast",
                 apart ? "" : ", but their spreads overlap");
  } else {
    oxr_text_add(&text, "the profiles do not tell how long a run takes");
  }
  task->report->summary = oxr_keep_text(task->report, &text);
  return OXR_OK;
}

static oxr_status compare(const oxr_task *task, const oxr_report *const sides[2]) {
  oxr_report *report = task->report;
  report->type = OXR_PROFILE_CHANGE_REPORT;
  for (int side = 0; side < 2; side++) {
    OXR_TRY(oxr_add_sources(&report->arena, &report->sources, &sides[side]->sources));
    OXR_EACH (model, sides[side]->models)
      OXR_PUSH(&report->arena, report->models, oxr_keep(report, *model));
  }
  for (int side = 0; side < 2; side++) {
    if (sides[side]->type != OXR_PROFILE_REPORT)
      return OXR_FAIL(task->error, OXR_INVALID, "only the reports of two profiles can be compared");
    if (sides[side]->verdict == OXR_VERDICT_OK) continue;
    OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_DOES_NOT_RUN));
    OXR_NEED(report->summary = oxr_format(&report->arena, "of the two, the %s: %s",
                                          side ? "second" : "first", sides[side]->summary));
    return OXR_OK;
  }
  oxr_time_groups modules = {0}, operators = {0};
  OXR_TRY(summarize(task, sides));
  OXR_TRY(add_places(task, sides, &modules, &operators));
  OXR_TRY(add_groups(task, &operators, "operators", "By operator:"));
  OXR_TRY(add_groups(task, &modules, "modules", "By module:"));
  report->runtime = oxr_keep(report, sides[1]->runtime);
  OXR_EACH (line, sides[0]->assumptions)
    OXR_TRY(oxr_names_add_once(&report->arena, &report->assumptions, *line));
  size_t common = report->assumptions.count;
  for (int side = 0; side < 2; side++) {
    OXR_TRY(
        oxr_remarks_merge(&report->arena, &report->remarks, &sides[side]->remarks, OXR_NO_REASON));
    OXR_EACH (line, sides[side]->assumptions)
      OXR_TRY(oxr_names_add_once(&report->arena, &report->assumptions, *line));
  }
  return report->assumptions.count > common
             ? oxr_add_remark(report, OXR_WHY_INPUTS_DIFFER,
                              "the generated inputs of the two differ; see whether their sizes do")
             : OXR_OK;
}

oxr_status oxr_profile_compare(const oxr_report *before, const oxr_report *after,
                               const oxr_options *options, oxr_report **report, oxr_error *error) {
  oxr_arena arena = {0};
  oxr_report *made = calloc(1, sizeof *made);
  const oxr_task task = {.options = oxr_options_or_default(options), error, &arena, made};
  oxr_status status = made ? oxr_tensor_set_in(&made->arena, &made->tensors) : OXR_NO_MEMORY;
  if (!status) status = compare(&task, (const oxr_report *[]){before, after});
  if (!status && made->lacks_memory) status = OXR_NO_MEMORY;
  oxr_arena_free(&arena);
  if (status) oxr_report_free(made);
  *report = status ? NULL : made;
  return oxr_finish(status, error);
}
