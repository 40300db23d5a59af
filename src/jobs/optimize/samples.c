/* oxr_list_samples: gives the caller the user's data as the model gets it. */
#include "jobs/job.h"
#include "score/scoreboard.h"

typedef struct arguments {
  const oxr_model *model;
  const oxr_tensor_set *inputs;
  oxr_sample_taker take;
  void *context;
} arguments;

typedef struct listing {
  const arguments *given;
  oxr_data_set data;
  oxr_held_model model;
} listing;

/* Runs the model too, which gives the next window of a recording its state. */
static oxr_status visit(void *context, oxr_arena *scratch, oxr_data_sample **sample) {
  listing *self = context;
  oxr_data_set *data = &self->data;
  const oxr_tensor **results;
  OXR_TRY(oxr_run_reference_on(data, &self->model, scratch, *sample, &data->program->outputs,
                               &results));
  data->is_stopped = data->unchecked_count;
  if (!results) return OXR_OK;
  return self->given->take(self->given->context, data->read, (*sample)->tensors);
}

static oxr_status list_samples(oxr_arena *arena, const oxr_job_context *job, const void *context,
                               oxr_report *report) {
  static const oxr_column COLUMNS[] = {{"generated", true, .is_boolean = true}};
  const arguments *given = context;
  oxr_program *program;
  oxr_table *table;
  listing *self;
  report->type = OXR_OPTIMIZE_REPORT;
  OXR_TRY(oxr_program_of_model(arena, given->model, &program, job->error));
  OXR_NEW(arena, self, 1);
  *self = (listing){given, {arena, job, report, program, .stage = "reading samples"}};
  oxr_data_set *data = &self->data;
  OXR_TRY(oxr_open_data_set(data, &given->inputs, 1));
  bool generates = !data->has_inputs;
  if (generates) OXR_TRY(oxr_generate_sample(data));
  OXR_TRY(oxr_hold_model(arena, job, program, &program->outputs,
                         (oxr_engine_settings){OXR_OPTIMIZED, .repeat = 1}, program, &self->model));
  OXR_TRY(oxr_close_data_set(data, oxr_visit_samples(data, visit, self)));
  if (data->problems.count) return OXR_FAIL(job->error, OXR_INVALID, "%s", *data->problems.items);
  OXR_TRY(oxr_add_section(report, (oxr_section){"", NULL, OXR_TABLE(COLUMNS)}, &table));
  return oxr_add_row(report, table, &(oxr_cell){.number = generates});
}

oxr_status oxr_list_samples(const oxr_model *model, const oxr_tensor_set *inputs,
                            const oxr_options *options, oxr_sample_taker take, void *context,
                            oxr_report **report, oxr_error *error) {
  return oxr_do_job(list_samples, &(arguments){model, inputs, take, context},
                    (oxr_job_inputs){{model}, &inputs, 1}, options, report, error);
}
