#include "jobs/profile/samples.h"

#include "jobs/profile/rows.h"
#include "score/results.h"

enum { SLOWEST_SHOWN = 3 };

static oxr_status rank(oxr_timed_samples *self, const oxr_data_sample *sample, double seconds) {
  size_t place = OXR_SLOWEST_KEPT;
  for (; place && seconds > self->slowest[place - 1].seconds; place--)
    if (place < OXR_SLOWEST_KEPT) self->slowest[place] = self->slowest[place - 1];
  if (place == OXR_SLOWEST_KEPT) return OXR_OK;
  self->slowest[place] =
      (struct oxr_slow_sample){seconds, oxr_keep(self->data->report, sample->name)};
  return self->slowest[place].name ? OXR_OK : OXR_NO_MEMORY;
}

static oxr_status time_sample(void *context, oxr_arena *scratch, oxr_data_sample **sample) {
  oxr_timed_samples *self = context;
  oxr_data_set *data = self->data;
  const oxr_tensor **results;
  oxr_attempt attempt;
  size_t size = 0;
  OXR_TRY(oxr_run_held(&self->model, scratch, &(*sample)->feeds, &data->program->outputs, &attempt,
                       &results));
  if (attempt.outcome) {
    oxr_text cause = {.arena = scratch};
    oxr_text_add(&cause, "the model ");
    oxr_text_attempt(&cause, &attempt);
    OXR_TRY(oxr_leave_sample_unchecked(data, *sample, oxr_text_string(&cause)));
  } else {
    const oxr_compiled *session = self->model.trial.held;
    double seconds = fmin(session->seconds.items[0], session->seconds.items[1]);
    OXR_TRY(oxr_carry_states(data, *sample, &data->program->outputs, results));
    OXR_PUSH(data->arena, self->seconds, seconds);
    OXR_TRY(rank(self, *sample, seconds));
    OXR_EACH (feed, (*sample)->feeds) size += 1 + feed->tensor->count;
  }
  if (self->largest && size <= self->largest_size) return OXR_OK;
  oxr_free_sample(self->largest);
  self->largest = *sample;
  self->largest_size = size;
  *sample = NULL;
  return OXR_OK;
}

oxr_status oxr_time_samples(oxr_timed_samples *self) {
  oxr_data_set *data = self->data;
  oxr_arena session = {0};
  /* The quicker of two runs leaves out the first one's allocations, and most interruptions. */
  oxr_status status = oxr_hold_model(&session, data->job, data->program, &data->program->outputs,
                                     (oxr_engine_settings){OXR_OPTIMIZED, .repeat = 2},
                                     data->program, &self->model);
  if (!status) status = oxr_visit_samples(data, time_sample, self);
  oxr_arena_free(&session);
  OXR_TRY(oxr_defer(data->arena, oxr_free_sample, self->largest));
  return status;
}

oxr_status oxr_report_times(oxr_timed_samples *self) {
  static const oxr_column COLUMNS[] = {{"seconds", true}, {"sample"}};
  oxr_report *report = self->data->report;
  oxr_text text = {.arena = &report->arena};
  size_t count = self->seconds.count;
  oxr_spread spread;
  oxr_table *table;
  OXR_TRY(oxr_report_spread(self->data, count, self->seconds.items, self->slowest->name, &spread));
  if (!count) return OXR_OK;
  oxr_text_add(&text, "%s\nthat is for %s; %zu sample%s take ", report->summary,
               self->largest->name, count, oxr_plural(count));
  oxr_text_seconds(&text, spread.median);
  oxr_text_add(&text, " at the median, 95%% within ");
  oxr_text_seconds(&text, spread.p95);
  OXR_NEED(report->summary = oxr_text_string(&text));
  OXR_TRY(oxr_add_section(
      report,
      (oxr_section){"slowest_samples", "The slowest samples:", OXR_TABLE(COLUMNS), SLOWEST_SHOWN},
      &table));
  for (size_t i = 0; i < OXR_MIN(count, OXR_SLOWEST_KEPT); i++)
    OXR_TRY(
        oxr_add_row(report, table,
                    (oxr_cell[]){{.number = self->slowest[i].seconds}, {self->slowest[i].name}}));
  return OXR_OK;
}
