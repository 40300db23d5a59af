/* oxr_model_stats: a row for each weight, and findings for the odd ones. */
#include "base/pattern.h"
#include "jobs/inspect/options.h"
#include "jobs/inspect/weights.h"
#include "jobs/job.h"
#include "tensor/describe.h"

#include <onnxray/inspect.h>

#include <inttypes.h>
#include <math.h>

enum { ROWS_SHOWN = 20, FIXED_COLUMNS = 11 };

/* Half of float16's smallest step: what is no larger rounds to zero. */
static const double FLOAT16_UNDERFLOW = 0x1p-25;

/* The thresholds are spelled as Python prints them. */
static const oxr_column COLUMNS[] = {{"name"},
                                     {"mean", true},
                                     {"std", true},
                                     {"shape"},
                                     {"numel", true},
                                     {"size", true},
                                     {"itype", true},
                                     {"stype"},
                                     {"min", true},
                                     {"max", true},
                                     {"nnan", true},
                                     {">0.0", true},
                                     {">1e-10", true},
                                     {">1e-08", true},
                                     {">1e-07", true},
                                     {">1e-06", true},
                                     {">1e-05", true},
                                     {">0.0001", true},
                                     {">0.001", true},
                                     {">0.01", true},
                                     {">0.1", true},
                                     {">0.5", true},
                                     {">1.0", true},
                                     {">1.96", true},
                                     {">10.0", true},
                                     {">100.0", true},
                                     {">1000.0", true},
                                     {">10000.0", true},
                                     {">100000.0", true},
                                     {">1000000.0", true},
                                     {">10000000.0", true},
                                     {">100000000.0", true},
                                     {">10000000000.0", true},
                                     {">1e+50", true},
                                     {"q0.1", true},
                                     {"q0.2", true},
                                     {"q0.3", true},
                                     {"q0.4", true},
                                     {"q0.5", true},
                                     {"q0.6", true},
                                     {"q0.7", true},
                                     {"q0.8", true},
                                     {"q0.9", true},
                                     {"ninf", true},
                                     {"scope"}};
_Static_assert(OXR_COUNT(COLUMNS) == FIXED_COLUMNS + OXR_THRESHOLDS + OXR_DECILES + 2,
               "a column for each statistic");

static const oxr_column SCREEN_COLUMNS[] = {{"type"},      {"mean", true},   {"std", true},
                                            {"min", true}, {"median", true}, {"max", true},
                                            {"name"},      {"scope"}};

typedef struct survey {
  const oxr_task *task;
  oxr_index index;
  oxr_ids chosen;
  oxr_statistics *statistics;
  oxr_map by_statistics; /* the first weight that has them */
  OXR_VECTOR(oxr_finding) notes;
  oxr_names causes; /* of each note on a scalar, which layers tend to repeat; otherwise NULL */
  oxr_text text;
} survey;

static const oxr_symbol *weight_at(const survey *self, size_t position) {
  return &self->index.symbols.items[self->chosen.items[position]];
}

static oxr_status choose(survey *self) {
  const oxr_options *options = self->task->options;
  const char *regex = oxr_get_option(options, &oxr_stats_command, "regex").text;
  int64_t begin = oxr_get_option(options, &oxr_stats_command, "begin").integer;
  int64_t end = oxr_get_option(options, &oxr_stats_command, "end").integer;
  oxr_name_pattern *pattern = NULL;
  if (!oxr_blank(regex))
    OXR_TRY(oxr_compile_pattern(self->task->arena, regex, &pattern, self->task->error));
  int64_t position = -1;
  OXR_EACH (symbol, self->index.symbols) {
    if (!oxr_is_weight(symbol) || ++position < begin) continue;
    if (end >= 0 && position >= end) break;
    bool wanted = !pattern;
    if (pattern) OXR_TRY(oxr_search_pattern(pattern, symbol->name, &wanted, self->task->error));
    if (wanted)
      OXR_PUSH(self->task->arena, self->chosen, (int)(symbol - self->index.symbols.items));
  }
  return OXR_OK;
}

static oxr_status add_rows(survey *self, size_t position, oxr_table *screen) {
  oxr_report *report = self->task->report;
  const oxr_symbol *weight = weight_at(self, position);
  const oxr_statistics *found = &self->statistics[position];
  oxr_layout layout = oxr_weight_layout(weight);
  for (size_t i = 0; i < layout.shape.rank; i++)
    oxr_text_add(&self->text, "%s%" PRId64, i ? "x" : "", layout.shape.dims[i]);
  const char *shape = oxr_keep_text(report, &self->text), *name = oxr_keep(report, weight->name),
             *scope = oxr_keep(report, self->index.scopes.items[weight->scope].path);
  oxr_text_upper(&self->text, oxr_proto_type_name(layout.dtype));
  oxr_cell row[OXR_COUNT(COLUMNS)] = {{name},
                                      {.number = found->mean},
                                      {.number = found->std},
                                      {shape},
                                      {.number = (double)layout.count},
                                      {.number = (double)layout.size},
                                      {.number = layout.dtype},
                                      {oxr_keep_text(report, &self->text)},
                                      {.number = found->min},
                                      {.number = found->max},
                                      {.number = (double)found->nans}};
  oxr_cell *next = row + FIXED_COLUMNS;
  for (size_t i = 0; i < OXR_THRESHOLDS; i++)
    next++->number = layout.dtype == OXR_STRING ? NAN : (double)found->above[i];
  for (size_t i = 0; i < OXR_DECILES; i++) next++->number = found->deciles[i];
  next++->number = (double)found->infinities;
  next->text = scope;
  OXR_TRY(oxr_add_row(report, &report->rows, row));

  oxr_text_add(&self->text, "%s", oxr_dtype_name(layout.dtype));
  oxr_text_shape(&self->text, layout.shape);
  return oxr_add_row(report, screen,
                     (oxr_cell[]){{oxr_keep_text(report, &self->text)},
                                  {.number = found->mean},
                                  {.number = found->std},
                                  {.number = found->min},
                                  {.number = found->deciles[OXR_DECILES / 2]},
                                  {.number = found->max},
                                  {name},
                                  {scope}});
}

/* Adds a finding on a weight. `cause` completes a sentence about it. */
static oxr_status point_out(survey *self, const oxr_symbol *weight, oxr_reason reason,
                            bool is_fault, const char *cause) {
  oxr_report *report = self->task->report;
  const char **names, *scope = self->index.scopes.items[weight->scope].path;
  OXR_NEED(cause);
  OXR_NEW(&report->arena, names, 2);
  names[0] = oxr_keep(report, weight->name);
  oxr_text_add(&self->text, "'");
  oxr_text_safe(&self->text, weight->name);
  oxr_text_add(&self->text, *scope ? "' in " : "'");
  oxr_text_safe(&self->text, scope);
  oxr_text_add(&self->text, " ");
  oxr_text_safe(&self->text, cause);
  oxr_finding finding = {is_fault,
                         .tensors = names,
                         .reason = oxr_reason_code(reason),
                         .message = oxr_keep_text(report, &self->text),
                         .error = NAN,
                         .effect = NAN};
  if (is_fault) {
    OXR_TRY(oxr_copy_finding(report, finding));
  } else {
    OXR_PUSH(self->task->arena, self->notes, finding);
    OXR_PUSH(self->task->arena, self->causes, oxr_weight_layout(weight).count == 1 ? cause : NULL);
  }
  return OXR_OK;
}

/* Reports NaN and infinity. An infinity alone or beside one other value is only a note, since masks
 * and bounds are written so. */
static oxr_status check_finite(survey *self, const oxr_symbol *weight,
                               const oxr_statistics *found) {
  if (!found->nans && !found->infinities) return OXR_OK;
  size_t count = found->finite + found->nans + found->infinities;
  bool deliberate = !found->nans && (count <= OXR_TINY_TENSOR || found->min == found->max);
  return point_out(self, weight, OXR_WHY_NON_FINITE_ELEMENTS, !deliberate,
                   oxr_format(self->task->arena, "has %zu NaN and %zu infinite of %zu element%s%s",
                              found->nans, found->infinities, count, oxr_plural(count),
                              deliberate ? ", as a mask or a bound would" : ""));
}

static oxr_status check_range(survey *self, const oxr_symbol *weight, oxr_layout layout,
                              const oxr_statistics *found) {
  oxr_arena *arena = self->task->arena;
  double peak = fmax(-found->min, found->max);
  if (found->finite == layout.count && peak == 0 &&
      layout.count > (oxr_is_float(layout.dtype) ? 1 : OXR_TINY_TENSOR))
    return point_out(self, weight, OXR_WHY_ALL_ZERO, false, "is all zero");
  if (oxr_is_float(layout.dtype) && peak > oxr_largest(OXR_FLOAT16))
    return point_out(self, weight, OXR_WHY_OUTSIDE_FLOAT16, false,
                     oxr_format(arena, "reaches %.3g, outside float16's range",
                                peak == found->max ? peak : -peak));
  if (peak > 0 && peak <= FLOAT16_UNDERFLOW)
    return point_out(self, weight, OXR_WHY_OUTSIDE_FLOAT16, false,
                     oxr_format(arena, "reaches only %.3g, which is zero in float16", peak));
  return OXR_OK;
}

/* Reports a duplicate weight. Only weights with equal statistics are read again, and small ones are
 * ignored. */
static oxr_status check_repeated(survey *self, size_t position, oxr_layout layout) {
  const oxr_task *task = self->task;
  const oxr_statistics *found = &self->statistics[position];
  if (layout.count <= OXR_TINY_TENSOR || !(found->min != 0 || found->max != 0)) return OXR_OK;
  uint64_t hash = oxr_mix(oxr_hash_bytes(found, sizeof *found),
                          oxr_hash_bytes(layout.shape.dims, layout.shape.rank * sizeof(int64_t)));
  /* Permutations of one tensor share a hash; trying a few of them keeps the work linear. */
  enum { MOST_TRIED = 8 };
  for (int tried = 0; tried < MOST_TRIED; tried++) {
    const char *key = oxr_format(task->arena, "%" PRIx64 " %d %d", hash, layout.dtype, tried);
    OXR_NEED(key);
    int earlier = oxr_map_get(&self->by_statistics, key);
    if (earlier < 0) return oxr_map_put(task->arena, &self->by_statistics, key, (int)position);
    const oxr_symbol *first = weight_at(self, (size_t)earlier), *second = weight_at(self, position);
    oxr_tensor *a = NULL, *b = NULL;
    oxr_status status = oxr_weight_tensor(task->model, first, &a, task->error);
    if (!status) status = oxr_weight_tensor(task->model, second, &b, task->error);
    bool same = !status && oxr_same_weights(a, b);
    oxr_tensor_release(a);
    oxr_tensor_release(b);
    OXR_TRY(status);
    if (same)
      return point_out(self, second, OXR_WHY_DUPLICATE_WEIGHT, false,
                       oxr_format(task->arena, "is a duplicate of '%s'", first->name));
  }
  return OXR_OK;
}

static oxr_status add_notes(survey *self) {
  oxr_report *report = self->task->report;
  oxr_map firsts = {0};
  size_t *repeats;
  OXR_NEW(self->task->arena, repeats, report->findings.count + self->notes.count);
  for (size_t i = 0; i < self->notes.count; i++) {
    const char *cause = self->causes.items[i];
    int first = cause ? oxr_map_get(&firsts, cause) : -1;
    if (cause && first < 0)
      OXR_TRY(oxr_map_put(self->task->arena, &firsts, cause, (int)report->findings.count));
    OXR_TRY(oxr_copy_finding(report, self->notes.items[i]));
    if (first < 0) continue;
    const char *line = oxr_format(&report->arena, "the same in %zu more", ++repeats[first]);
    OXR_NEED(line);
    OXR_TRY(oxr_fold_finding(report, report->findings.count - 1, NULL));
    OXR_TRY(oxr_fold_finding(report, (size_t)first, line));
  }
  return OXR_OK;
}

static oxr_status summarize(survey *self, size_t elements, size_t bytes) {
  oxr_report *report = self->task->report;
  size_t faults = report->findings.count;
  report->type = OXR_STATS_REPORT;
  if (faults) oxr_text_add(&self->text, "%zu non-finite of ", faults);
  oxr_text_add(&self->text, "%zu weight%s, with %zu element%s in ", self->chosen.count,
               oxr_plural(self->chosen.count), elements, oxr_plural(elements));
  oxr_text_size(&self->text, bytes);
  report->summary = oxr_keep_text(report, &self->text);
  return add_notes(self);
}

static oxr_status stats(const oxr_task *task) {
  oxr_report *report = task->report;
  survey self = {task, .text = {.arena = task->arena}};
  OXR_TRY(oxr_index_proto(task->arena, task->model, &task->model->proto, &self.index));
  OXR_TRY(choose(&self));
  OXR_TRY(
      oxr_measure_weights(task->arena, &self.index, &self.chosen, &self.statistics, task->error));
  report->rows = OXR_TABLE(COLUMNS);
  oxr_table *screen;
  OXR_TRY(oxr_add_section(report, (oxr_section){NULL, "", OXR_TABLE(SCREEN_COLUMNS), ROWS_SHOWN},
                          &screen));
  size_t elements = 0, bytes = 0;
  for (size_t i = 0; i < self.chosen.count; i++) {
    const oxr_symbol *weight = weight_at(&self, i);
    oxr_layout layout = oxr_weight_layout(weight);
    elements += layout.count;
    bytes += layout.size;
    OXR_TRY(add_rows(&self, i, screen));
    OXR_TRY(check_finite(&self, weight, &self.statistics[i]));
    OXR_TRY(check_range(&self, weight, layout, &self.statistics[i]));
    OXR_TRY(check_repeated(&self, i, layout));
  }
  return summarize(&self, elements, bytes);
}

oxr_status oxr_model_stats(const oxr_model *model, const oxr_options *options, oxr_report **report,
                           oxr_error *error) {
  return oxr_do_task(stats, (oxr_task){model, .options = options, .error = error}, report);
}
