/* One model on several runtimes: a check on each, and then one input under each one's defaults. */
#include "base/paths.h"
#include "data/data_set.h"
#include "engine/latency.h"
#include "engine/registry.h"
#include "findings/page_data.h"
#include "findings/parts.h"
#include "jobs/check/checker.h"
#include "reference/reference.h"
#include "tolerance/loss.h"

static const oxr_column ROWS[] = {{"verdict"},       {"runtime"}, {"error", true},
                                  {"seconds", true}, {"summary"}, {"name"}};
static const oxr_column SHOWN[] = {
    {"verdict"}, {"runtime"}, {"error", true}, {"time"}, {"summary"}};

typedef struct survey {
  const oxr_model *model;
  const oxr_tensor_set *inputs;
  const char *list;

  oxr_arena *arena;
  const oxr_job_context *job; /* of the default engine */
  oxr_report *report;
  oxr_data_set data;
  oxr_data_sample *first;
  oxr_segment whole;           /* on the input that is timed; without a program if there is none */
  oxr_tensor *const *expected; /* by value */
  bool is_evaluated;
  oxr_table shown;
  oxr_names by_verdict[OXR_VERDICT_UNCHECKED + 1];
} survey;

static oxr_status take_first(void *context, oxr_arena *scratch, oxr_data_sample **sample) {
  survey *self = context;
  (void)scratch;
  self->first = *sample;
  *sample = NULL;
  self->data.is_stopped = true;
  return oxr_defer(self->arena, oxr_free_sample, self->first);
}

/* Runs the evaluator, or where that cannot, the default engine. */
static oxr_status try_feeds(void *context, oxr_arena *arena, const oxr_feeds *feeds,
                            bool *suitable) {
  survey *self = context;
  const oxr_program *program = self->data.program;
  oxr_job_context *evaluator;
  oxr_execution *run, *exact = NULL;
  OXR_TRY(oxr_execute(arena, self->job, program, feeds, &run));
  *suitable = true;
  OXR_EACH (failure, run->failures) *suitable &= failure->outcome == OXR_REFUSED;
  OXR_NEW(arena, evaluator, 1);
  *evaluator = *self->job;
  OXR_TRY(oxr_open_reference(arena, evaluator->options, (oxr_reference_settings){0},
                             &evaluator->engine));
  /* Nothing bounds the evaluator's time in a loop. */
  oxr_status status = *suitable && !oxr_has_operator(program, "Loop")
                          ? oxr_execute(arena, evaluator, program, feeds, &exact)
                          : OXR_UNAVAILABLE;
  if (status != OXR_UNAVAILABLE) OXR_TRY(status);
  self->is_evaluated = !status && !exact->failures.count;
  self->expected = self->is_evaluated ? exact->values : run->failures.count ? NULL : run->values;
  return OXR_OK;
}

static oxr_status choose_input(survey *self) {
  oxr_program *program;
  oxr_report *aside;
  oxr_input_search *search;
  OXR_TRY(oxr_program_of_model(self->arena, self->model, &program, self->job->error));
  OXR_TRY(oxr_report_in(self->arena, &aside));
  self->data = (oxr_data_set){self->arena, self->job, aside, program, .stage = "reading samples"};
  OXR_TRY(oxr_open_data_set(&self->data, &self->inputs, 1));
  if (self->data.has_inputs) OXR_TRY(oxr_visit_samples(&self->data, take_first, self));
  OXR_NEW(self->arena, search, 1);
  *search = (oxr_input_search){program, self->first ? self->first->tensors : NULL,
                               .try_feeds = try_feeds, .context = self};
  OXR_TRY(oxr_choose_inputs(self->arena, self->job, search));
  return oxr_whole_segment(self->arena, program, &search->feeds, &self->whole);
}

static oxr_status measure(const survey *self, oxr_arena *arena, const oxr_job_context *job,
                          double *error, double *seconds) {
  oxr_compiled *timed;
  if (!self->whole.program) return OXR_OK;
  OXR_NEW(arena, timed, 1);
  OXR_TRY(oxr_time_segment(job, arena, &self->whole, OXR_WARMUP, 0, timed));
  if (timed->attempt.outcome || !timed->seconds.count) return OXR_OK;
  *seconds = timed->seconds.items[timed->seconds.count / 2];
  for (size_t i = 0; self->expected && i < self->whole.wanted.count; i++)
    *error = fmax(*error, oxr_output_error(self->expected[self->whole.wanted.items[i]],
                                           timed->attempt.results[i]));
  return OXR_OK;
}

/* What is wrong with the model itself is found on every runtime, and told once. */
static oxr_finding *find_same(const oxr_report *report, const oxr_finding *finding) {
  OXR_EACH (each, report->findings)
    if (oxr_ends_with(each->message, finding->message) &&
        oxr_equal(each->nodes[0], finding->nodes[0]))
      return each;
  return NULL;
}

static oxr_status adopt_finding(oxr_report *report, const char *name, oxr_finding finding) {
  oxr_finding *same = find_same(report, &finding);
  if (!same) {
    OXR_NEED(finding.message = oxr_format(&report->arena, "%s: %s", name, finding.message));
    return oxr_copy_finding(report, finding);
  }
  int names = (int)(strlen(same->message) - strlen(finding.message) - strlen(": "));
  OXR_NEED(same->message = oxr_format(&report->arena, "%.*s, %s: %s", OXR_MAX(names, 0),
                                      same->message, name, finding.message));
  return OXR_OK;
}

static oxr_status adopt(const survey *self, oxr_arena *arena, const char *name,
                        const oxr_report *own) {
  oxr_report *report = self->report;
  oxr_remarks remarks = own->remarks;
  OXR_EACH (each, own->findings) OXR_TRY(adopt_finding(report, name, *each));
  OXR_EACH (text, remarks.texts) OXR_NEED(*text = oxr_format(arena, "%s: %s", name, *text));
  OXR_EACH (line, own->assumptions)
    OXR_TRY(oxr_names_add_once(&report->arena, &report->assumptions, *line));
  OXR_TRY(oxr_add_sources(&report->arena, &report->sources, &own->sources));
  return oxr_remarks_merge(&report->arena, &report->remarks, &remarks, OXR_NO_REASON);
}

/* Takes the settings that are written NAME:KEY=VALUE. */
static oxr_status choose_settings(oxr_arena *arena, const oxr_names *all, const char *name,
                                  oxr_names *own) {
  *own = (oxr_names){0};
  OXR_EACH (setting, *all)
    if (oxr_setting_for(name, *setting)) OXR_PUSH(arena, *own, oxr_setting_for(name, *setting));
  return OXR_OK;
}

static oxr_status add_runtime(survey *self, oxr_arena *arena, const oxr_options *given,
                              const char *name, size_t number) {
  oxr_report *report = self->report, *own;
  oxr_options *options;
  double error = NAN, seconds = NAN;
  OXR_NEW(arena, options, 1);
  *options = *given;
  options->runtime = name;
  if (!oxr_equal(name, oxr_engine_name(NULL))) options->provider = OXR_DEFAULT_PROVIDER;
  OXR_TRY(choose_settings(arena, &given->runtime_settings, name, &options->runtime_settings));
  if (given->repro)
    OXR_NEED(options->repro =
                 oxr_format(arena, "%s/%zu-%s", given->repro, number, oxr_file_name(name)));
  oxr_job_context job = {NULL, options, self->job->error};
  OXR_TRY(oxr_report_in(arena, &own));
  OXR_TRY(oxr_add_sources(&own->arena, &own->sources, &report->sources));
  oxr_status status = oxr_open_engine(arena, options, name, &job.engine, job.error);
  if (status == OXR_NO_MEMORY || status == OXR_CANCELLED) return status;
  if (!status) {
    OXR_TRY(oxr_check_data(arena, &job, self->model, self->inputs, own));
    OXR_TRY(oxr_adopt_remarks(job.engine, own));
    OXR_TRY(measure(self, arena, &job, &error, &seconds));
    OXR_TRY(oxr_add_part(report, name, own));
    OXR_TRY(adopt(self, arena, name, own));
  } else {
    OXR_TRY(oxr_add_failed_part(report, name, job.error->message));
  }
  oxr_verdict verdict = status ? OXR_VERDICT_UNCHECKED : own->verdict;
  const char *summary = status ? job.error->message : own->summary;
  oxr_cell cells[] = {{oxr_verdict_name(verdict)},
                      {oxr_keep(report, status ? name : job.engine->description)},
                      {.number = error},
                      {.number = seconds},
                      {oxr_copy_text(&report->arena, summary, strcspn(summary, "\n"))},
                      {oxr_keep(report, name)}};
  OXR_TRY(oxr_add_row(report, &report->rows, cells));
  oxr_text time = {.arena = arena};
  if (!isnan(seconds)) oxr_text_seconds(&time, seconds);
  cells[3] = (oxr_cell){oxr_keep_text(report, &time)};
  OXR_PUSH(self->arena, self->by_verdict[verdict], name);
  return oxr_add_row(report, &self->shown, cells);
}

static oxr_status split_list(const survey *self, const oxr_options *options, oxr_names *names) {
  for (const char *next = self->list; *next; next += *next == ',') {
    size_t length = strcspn(next += strspn(next, " "), ",");
    const char *name = oxr_copy_text(self->arena, next, length);
    OXR_NEED(name);
    next += length;
    if (!length) continue;
    if (oxr_equal(name, "ref"))
      return OXR_FAIL(self->job->error, OXR_INVALID, "ref is what check judges the runtimes by");
    OXR_TRY(oxr_need_engine(name, self->job->error));
    OXR_TRY(oxr_names_add_once(self->arena, names, name));
  }
  OXR_EACH (setting, options->runtime_settings) {
    oxr_names own = {0};
    for (size_t i = 0; !own.count && i < names->count; i++)
      OXR_TRY(choose_settings(self->arena, &(oxr_names){setting, 1}, names->items[i], &own));
    if (!own.count)
      return OXR_FAIL(self->job->error, OXR_INVALID,
                      "with several runtimes, --runtime-option takes NAME:KEY=VALUE, not '%s'",
                      *setting);
  }
  return names->count ? OXR_OK : oxr_need_engine(self->list, self->job->error);
}

static oxr_status conclude(survey *self) {
  static const char *const WORDS[] = {[OXR_VERDICT_OK] = "right",
                                      [OXR_VERDICT_FAULT] = "a fault",
                                      [OXR_VERDICT_UNCHECKED] = "unchecked"};
  oxr_report *report = self->report;
  oxr_text text = {.arena = &report->arena};
  oxr_table *table;
  const char *title = self->is_evaluated ? "As deployed, against the float64 evaluator:"
                                         : "As deployed, against ONNX Runtime unoptimized:";
  OXR_TRY(oxr_add_section(report, (oxr_section){NULL, title, self->shown, SIZE_MAX}, &table));
  for (size_t i = 0, written = 0; i < OXR_COUNT(WORDS); i++) {
    if (!self->by_verdict[i].count) continue;
    oxr_text_add(&text, "%s%s on ", written++ ? "; " : "", WORDS[i]);
    oxr_text_list(&text, &self->by_verdict[i], SIZE_MAX);
  }
  if (self->by_verdict[OXR_VERDICT_UNCHECKED].count)
    OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_MODEL_UNCHECKED));
  OXR_NEED(report->summary = oxr_text_string(&text));
  if (self->whole.program) OXR_TRY(oxr_add_neighbours(report, self->model));
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}

typedef struct arguments {
  survey *self;
  const oxr_options *options;
} arguments;

static oxr_status check_on_each(oxr_arena *arena, const oxr_job_context *job, const void *context,
                                oxr_report *report) {
  const arguments *given = context;
  survey *self = given->self;
  oxr_names names = {0};
  self->arena = arena;
  self->job = job;
  self->report = report;
  report->type = OXR_CHECK_RUNTIMES_REPORT;
  report->runtime = NULL;
  report->rows = OXR_TABLE(ROWS);
  self->shown = OXR_TABLE(SHOWN);
  OXR_TRY(split_list(self, given->options, &names));
  /* Each check tells what keeps the model from running. */
  oxr_status status = choose_input(self);
  if (!oxr_is_refusal(status)) OXR_TRY(status);
  for (size_t i = 0; i < names.count; i++) {
    oxr_arena scratch = {0};
    status = add_runtime(self, &scratch, given->options, names.items[i], i + 1);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  return conclude(self);
}

oxr_status oxr_check_on_runtimes(const oxr_model *model, const oxr_tensor_set *inputs,
                                 const oxr_options *options, oxr_report **report,
                                 oxr_error *error) {
  oxr_options plain = *options;
  plain.runtime = NULL;
  plain.provider = OXR_DEFAULT_PROVIDER;
  plain.provider_settings = (oxr_names){0};
  plain.runtime_settings = (oxr_names){0};
  return oxr_do_check(check_on_each,
                      &(arguments){&(survey){model, inputs, options->runtime}, options},
                      (oxr_job_inputs){{model}, &inputs, 1}, &plain, report, error);
}
