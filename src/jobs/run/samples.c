#include "jobs/run/samples.h"

#include "score/results.h"
#include "tensor/rows.h"

#include <math.h>

static const oxr_column COLUMNS[] = {{"name"},      {"type"},       {"shape"},     {"min", true},
                                     {"max", true}, {"mean", true}, {"nan", true}, {"inf", true}};

void oxr_start_results(oxr_report *report) {
  report->type = OXR_RUN_REPORT;
  report->rows = OXR_TABLE(COLUMNS);
}

oxr_status oxr_add_result(oxr_report *report, const char *name, const oxr_tensor *tensor,
                          oxr_summary summary, bool keeps, oxr_error *error) {
  if (keeps) OXR_TRY(oxr_tensor_set_add_result(report->tensors, name, tensor, error));
  oxr_text shape = {.arena = &report->arena};
  oxr_text_shape(&shape, oxr_shape_of(tensor));
  OXR_NEED(oxr_text_string(&shape) && (name = oxr_keep(report, name)));
  const oxr_cell cells[] = {{name},
                            {oxr_is_sequence(tensor) ? "sequence" : oxr_dtype_name(tensor->dtype)},
                            {shape.data},
                            {.number = summary.min},
                            {.number = summary.max},
                            {.number = summary.mean},
                            {.number = (double)summary.nans},
                            {.number = (double)summary.infinities}};
  return oxr_add_row(report, &report->rows, cells);
}

typedef struct collected {
  OXR_VECTOR(const oxr_tensor *) parts; /* only the first, if they are not kept */
  oxr_summary summary;                  /* whose mean is a sum */
  double finite;
} collected;

typedef struct running {
  oxr_data_set *data;
  const oxr_ids *values;
  oxr_held_model model;
  collected *results;
  oxr_data_sample *failed;
} running;

static oxr_status collect(const running *self, collected *own, const oxr_tensor *tensor) {
  oxr_arena *arena = self->data->arena;
  const oxr_summary part = oxr_summarize(tensor), *all = &own->summary;
  double finite = isnan(part.mean) ? 0 : (double)(tensor->count - part.nans - part.infinities);
  own->summary = (oxr_summary){own->finite > 0 ? fmin(all->min, part.min) : part.min,
                               own->finite > 0 ? fmax(all->max, part.max) : part.max,
                               all->mean + (finite > 0 ? part.mean * finite : 0),
                               all->nans + part.nans, all->infinities + part.infinities};
  own->finite += finite;
  if (own->parts.count && self->data->job->options->discards_results) return OXR_OK;
  oxr_tensor *kept = oxr_tensor_detach(tensor);
  OXR_TRY(oxr_tensor_keep(arena, kept));
  OXR_PUSH(arena, own->parts, kept);
  return OXR_OK;
}

static oxr_status visit(void *context, oxr_arena *scratch, oxr_data_sample **sample) {
  running *self = context;
  const oxr_tensor **results;
  oxr_attempt attempt;
  OXR_TRY(oxr_run_held(&self->model, scratch, &(*sample)->feeds, self->values, &attempt, &results));
  if (attempt.outcome) {
    self->failed = *sample;
    self->data->is_stopped = true;
    *sample = NULL;
    return oxr_defer(self->data->arena, oxr_free_sample, self->failed);
  }
  OXR_TRY(oxr_carry_states(self->data, *sample, self->values, results));
  for (size_t i = 0; i < self->values->count; i++)
    OXR_TRY(collect(self, &self->results[i], results[i]));
  return OXR_OK;
}

static oxr_status add_results(const running *self) {
  oxr_data_set *data = self->data;
  oxr_report *report = data->report;
  bool keeps = !data->job->options->discards_results;
  oxr_table *table;
  for (size_t i = 0; i < self->values->count; i++) {
    collected *own = &self->results[i];
    oxr_tensor *all = keeps ? oxr_stack_rows(own->parts.items, own->parts.count)
                            : oxr_tensor_retain(*own->parts.items);
    OXR_TRY(oxr_tensor_keep(data->arena, all));
    own->summary.mean /= own->finite;
    OXR_TRY(oxr_add_result(report, oxr_value_at(data->program, self->values->items[i])->name, all,
                           own->summary, keeps, data->job->error));
  }
  OXR_NEED(report->summary = oxr_format(&report->arena, "the model ran on %zu sample%s",
                                        data->count, oxr_plural(data->count)));
  if (keeps) return OXR_OK;
  return oxr_add_section(
      report,
      (oxr_section){NULL, "Over all samples, with the shape of the first (-o saves them):",
                    report->rows, OXR_WORST_KEPT},
      &table);
}

oxr_status oxr_run_samples(oxr_data_set *data, const oxr_ids *values,
                           const oxr_data_sample **failed) {
  running self = {data, values};
  oxr_spread unused;
  OXR_NEW(data->arena, self.results, values->count);
  OXR_TRY(oxr_hold_model(data->arena, data->job, data->program, values,
                         (oxr_engine_settings){data->job->mode}, data->program, &self.model));
  OXR_TRY(oxr_visit_samples(data, visit, &self));
  *failed = self.failed;
  OXR_TRY(
      oxr_report_spread(data, data->count, NULL, self.failed ? self.failed->name : NULL, &unused));
  return self.failed ? OXR_OK : add_results(&self);
}
