/* oxr_profile: one session under the profiler and one without, or a recording of someone else's. */
#include "engine/latency.h"
#include "findings/page_data.h"
#include "jobs/profile/options.h"
#include "jobs/profile/samples.h"
#include "jobs/profile/timing.h"
#include "os/clock.h"
#include "tolerance/loss.h"

#include <onnxray/tuning.h>

#include <math.h>

enum { MOST_PROFILED_RUNS = 15, MOST_ASKED = 1000000 };
/* The runtime stops recording at a million events, and writes about a kilobyte for each. */
enum { MOST_EVENTS = 300000 };

typedef struct arguments {
  const oxr_model *model;
  const char *recording;
  const oxr_tensor_set *inputs;
} arguments;

typedef struct trial {
  const oxr_job_context *job;
  const oxr_program *program;
  const oxr_execution *run;
  double seconds; /* an upper bound on a run: unoptimized, and with loading */
} trial;

static oxr_status try_feeds(void *context, oxr_arena *arena, const oxr_feeds *feeds,
                            bool *suitable) {
  trial *self = context;
  oxr_execution *run;
  double start = oxr_os_seconds();
  OXR_TRY(oxr_execute(arena, self->job, self->program, feeds, &run));
  self->seconds = oxr_os_seconds() - start;
  self->run = run;
  *suitable = true;
  OXR_EACH (failure, run->failures) *suitable &= failure->outcome == OXR_REFUSED;
  return OXR_OK;
}

static oxr_option_value option(const oxr_options *options, const char *name) {
  return oxr_get_option(options, &oxr_profile_command, name);
}

static size_t runs_for(const oxr_options *options, double seconds, size_t most) {
  int64_t repeat = option(options, "repeat").integer;
  return repeat > 0 ? OXR_MIN((size_t)repeat, most) : oxr_runs_to_time(seconds, most);
}

/* Names the unnamed nodes, since the profile identifies a node only by name. */
static oxr_status name_nodes(oxr_arena *arena, const oxr_program *program) {
  OXR_EACH (node, program->graph->nodes)
    if (oxr_blank(node->name))
      OXR_NEED(node->name = oxr_format(arena, "%s" OXR_UNNAMED, oxr_node_label(node)));
  return OXR_OK;
}

static oxr_status give_up(oxr_report *report, const trial *first, const oxr_attempt *attempt) {
  oxr_text text = {.arena = &report->arena};
  const oxr_failure *failure = first->run->failures.items;
  oxr_text_add(&text, "the model does not run, so it cannot be timed: ");
  if (first->run->failures.count) {
    oxr_text_node(&text, first->program->steps.items[failure->step].node);
    oxr_text_add(&text, " ");
    oxr_text_failure(&text, failure);
  } else {
    oxr_text_add(&text, "%s\n`onnxray check` tells why", attempt->cause.message);
  }
  OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_DOES_NOT_RUN));
  OXR_NEED(report->summary = oxr_text_string(&text));
  return OXR_OK;
}

static oxr_status explain(oxr_timing *timing, const oxr_model *model, oxr_error *error) {
  oxr_report *report = timing->report;
  if (model) {
    oxr_flat_model *flat;
    oxr_index *index;
    OXR_NEW(timing->arena, flat, 1);
    OXR_NEW(timing->arena, index, 1);
    OXR_TRY(oxr_index_flat(timing->arena, model, flat, index, error));
    timing->user = index;
  }
  oxr_sort_numbers(&timing->latencies);
  OXR_TRY(oxr_attribute_kernels(timing));
  bool named = !model, on_device = false;
  OXR_EACH (kernel, timing->kernels) {
    named |= kernel->nodes.count > 0;
    on_device |= !oxr_ran_on_cpu(kernel);
  }
  timing->accelerated |= on_device;
  if (!named && !timing->optimized)
    OXR_TRY(oxr_add_remark(report, OXR_WHY_PROFILE_OF_OTHER_MODEL,
                           "no kernel has the name of a node; is the profile this model's?"));
  if (on_device)
    OXR_TRY(oxr_add_remark(report, OXR_WHY_DEVICE_TIMING,
                           "a device works behind the CPU's back, so a kernel's time may be "
                           "that of starting it, and the wait may count for a later one"));
  OXR_TRY(oxr_count_costs(timing));
  OXR_TRY(oxr_add_time_tables(timing));
  OXR_TRY(oxr_add_integer_share(timing));
  OXR_TRY(oxr_add_advice(timing));
  if (model) OXR_TRY(oxr_add_neighbours(report, model));
  if (report->lacks_memory) return OXR_NO_MEMORY;
  const char *trace = option(timing->options, "trace").text;
  return trace ? oxr_write_trace(timing, trace, error) : OXR_OK;
}

static oxr_timing new_timing(oxr_arena *arena, oxr_report *report, const oxr_options *options) {
  return (oxr_timing){arena,
                      report,
                      options,
                      .load_seconds = NAN,
                      .peak_flops = NAN,
                      .peak_bandwidth = NAN,
                      .peak_activations = NAN};
}

/* For a runtime without a profiler. */
static oxr_status time_whole(oxr_timing *timing, const trial *first, const oxr_segment *whole) {
  oxr_compiled timed;
  int64_t repeat = option(timing->options, "repeat").integer;
  OXR_TRY(oxr_time_segment(first->job, timing->arena, whole, timing->warmup,
                           (size_t)OXR_MAX(repeat, 0), &timed));
  if (timed.attempt.outcome) return give_up(timing->report, first, &timed.attempt);
  OXR_EACH (seconds, timed.seconds) OXR_PUSH(timing->arena, timing->latencies, *seconds);
  return oxr_add_latency(timing);
}

/* Runs the model under the profiler, and reads the recording unless the run fails. */
static oxr_status record(oxr_timing *timing, const trial *first, const oxr_segment *whole,
                         size_t warmup, size_t repeat, oxr_compiled *profiled) {
  const oxr_job_context *job = first->job;
  oxr_engine_settings settings = {OXR_OPTIMIZED, .warmup = warmup, .repeat = repeat,
                                  .keep_graph = true, .keep_profile = true};
  *timing = new_timing(timing->arena, timing->report, timing->options);
  OXR_TRY(oxr_compile_and_run(job, timing->arena, whole, &settings, profiled));
  if (profiled->attempt.outcome) {
    /* A provider that compiles nodes cannot save its graph. */
    settings.keep_graph = false;
    OXR_TRY(oxr_compile_and_run(job, timing->arena, whole, &settings, profiled));
  }
  if (profiled->attempt.outcome) return OXR_OK;
  oxr_status status = oxr_read_recording(timing, profiled->profile, (int64_t)warmup, job->error);
  if (oxr_is_refusal(status) && !timing->kernels.count)
    oxr_error_set(
        job->error,
        "no kernel runs, as its outputs are inputs or constants; there is nothing to time");
  return oxr_blame(status, job->error, first->program->flat->model->label);
}

/* Records as many runs as MOST_EVENTS allows. Only a run tells how many events a loop makes. */
static oxr_status record_within_budget(oxr_timing *timing, const trial *first,
                                       const oxr_segment *whole, size_t warmup,
                                       oxr_compiled *profiled) {
  size_t events = (size_t)first->program->flat->node_count + 1;
  if (oxr_has_operator(first->program, "Loop Scan SequenceMap BeamSearch GreedySearch Sampling")) {
    OXR_TRY(record(timing, first, whole, 0, 1, profiled));
    if (profiled->attempt.outcome) return OXR_OK;
    if (isnan(timing->runs.items->seconds))
      return oxr_add_remark(timing->report, OXR_WHY_PROFILE_CUT_SHORT,
                            "the runtime stops recording at a million events, so the rows cover "
                            "only the start of one run; give inputs with fewer iterations");
    events = OXR_MAX(events, timing->events.count);
    if (events > MOST_EVENTS / 2) return OXR_OK;
  }
  size_t affordable = MOST_EVENTS / events;
  warmup = OXR_MIN(warmup, affordable > OXR_FEWEST_TIMED ? OXR_WARMUP : 1);
  size_t most = OXR_MIN(OXR_MAX(affordable, warmup + 1) - warmup, MOST_PROFILED_RUNS);
  return record(timing, first, whole, warmup, runs_for(timing->options, first->seconds, most),
                profiled);
}

static oxr_status time_inputs(oxr_arena *arena, const oxr_job_context *job,
                              const oxr_program *program, const oxr_tensor_set *inputs,
                              oxr_report *report) {
  const oxr_options *options = job->options;
  const oxr_model *model = program->flat->model;
  trial first = {job, program};
  oxr_input_search search = {program, inputs, .try_feeds = try_feeds, .context = &first};
  OXR_TRY(oxr_choose_inputs(arena, job, &search));
  OXR_TRY(oxr_report_inputs(&search, report));

  oxr_segment whole;
  oxr_compiled profiled, plain;
  int64_t given_warmup = option(options, "warmup").integer;
  size_t warmup = given_warmup < 0 ? OXR_WARMUP : (size_t)given_warmup;
  oxr_timing timing = new_timing(arena, report, options);
  OXR_TRY(oxr_whole_segment(arena, program, &search.feeds, &whole));
  if (!oxr_engine_has(job->engine, OXR_CAN_PROFILE)) {
    timing.warmup = warmup;
    return time_whole(&timing, &first, &whole);
  }
  OXR_TRY(name_nodes(arena, program));
  OXR_TRY(record_within_budget(&timing, &first, &whole, warmup, &profiled));
  if (profiled.attempt.outcome) return give_up(report, &first, &profiled.attempt);

  const oxr_engine_settings settings = {
      OXR_OPTIMIZED, .warmup = warmup,
      .repeat = runs_for(options, timing.runs.items[timing.typical_run].kernel_seconds,
                         option(options, "repeat").text ? MOST_ASKED : OXR_MOST_TIMED)};
  OXR_TRY(oxr_compile_and_run(job, arena, &whole, &settings, &plain));
  if (plain.attempt.outcome) return give_up(report, &first, &plain.attempt);
  OXR_EACH (seconds, plain.seconds) OXR_PUSH(arena, timing.latencies, *seconds);
  timing.warmup = warmup;
  timing.load_seconds = plain.compile_seconds;
  timing.accelerated = !oxr_starts_any_case(options->provider, "cpu");
  /* On a device, the copies of the inputs would be timed with the node. */
  if (!timing.accelerated) OXR_TRY(oxr_measure_machine(&timing, job));
  oxr_index optimized;
  if (profiled.graph) {
    OXR_TRY(oxr_index_proto(arena, profiled.graph, &profiled.graph->proto, &optimized));
    timing.optimized = &optimized;
  }
  return explain(&timing, model, job->error);
}

static oxr_status time_data(oxr_data_set *data) {
  oxr_timed_samples samples = {data};
  if (data->has_many) OXR_TRY(oxr_time_samples(&samples));
  OXR_TRY(time_inputs(data->arena, data->job, data->program,
                      samples.largest ? samples.largest->tensors : oxr_single_inputs(data),
                      data->report));
  return data->has_many ? oxr_report_times(&samples) : OXR_OK;
}

static oxr_status time_model(oxr_arena *arena, const oxr_job_context *job, const void *context,
                             oxr_report *report) {
  const arguments *given = context;
  report->type = OXR_PROFILE_REPORT;
  const char *trace = option(job->options, "trace").text;
  if (!oxr_engine_has(job->engine, OXR_CAN_PROFILE) &&
      (trace || !oxr_engine_has(job->engine, OXR_IS_BLACK_BOX)))
    return OXR_FAIL(job->error, OXR_INVALID, "%s has no profiler", job->engine->description);
  oxr_program *program;
  oxr_data_set *data;
  OXR_TRY(oxr_program_of_model(arena, given->model, &program, job->error));
  OXR_NEW(arena, data, 1);
  *data = (oxr_data_set){arena, job, report, program, .stage = "timing samples"};
  OXR_TRY(oxr_open_data_set(data, &given->inputs, 1));
  if (trace) OXR_TRY(oxr_spare_sources(&report->sources, trace, job->error));
  return oxr_close_data_set(data, time_data(data));
}

static oxr_status read_recording(const oxr_task *task) {
  oxr_timing timing = new_timing(task->arena, task->report, task->options);
  oxr_report *report = task->report;
  oxr_storage *file;
  report->type = OXR_PROFILE_REPORT;
  OXR_TRY(oxr_add_source(&report->arena, &report->sources, task->path, "the profile itself"));
  const char *trace = option(task->options, "trace").text;
  if (trace) OXR_TRY(oxr_spare_sources(&report->sources, trace, task->error));
  OXR_TRY(oxr_blame(oxr_storage_map_in(task->arena, task->path, &file, task->error), task->error,
                    task->path));
  oxr_status status = oxr_read_recording(&timing, oxr_storage_span(file),
                                         option(task->options, "warmup").integer, task->error);
  if (oxr_storage_verify(file, task->error)) status = OXR_CHANGED;
  OXR_TRY(oxr_blame(status, task->error, task->path));
  OXR_EACH (run, timing.runs)
    if (!isnan(run->seconds)) OXR_PUSH(task->arena, timing.latencies, run->seconds);
  OXR_TRY(oxr_add_remark(task->report, OXR_WHY_UNDER_PROFILER,
                         "these runs were under the profiler, which slows them"));
  return explain(&timing, task->model, task->error);
}

static oxr_status check_options(const arguments *given, const oxr_options *options,
                                oxr_error *error) {
  if (!given->model && !given->recording)
    return OXR_FAIL(error, OXR_INVALID, "there is neither a model nor a recording to profile");
  int64_t repeat = option(options, "repeat").integer, warmup = option(options, "warmup").integer;
  if (!repeat || repeat > MOST_ASKED || warmup > MOST_ASKED)
    return OXR_FAIL(error, OXR_INVALID, "--repeat takes 1 to %d, and --warmup no more", MOST_ASKED);
  return OXR_OK;
}

oxr_status oxr_profile(const oxr_model *model, const char *recording, const oxr_tensor_set *inputs,
                       const oxr_options *options, oxr_report **report, oxr_error *error) {
  const arguments given = {model, recording, inputs};
  const oxr_options own = *oxr_options_or_default(options);
  *report = NULL;
  OXR_TRY(oxr_finish(check_options(&given, &own, error), error));
  return recording
             ? oxr_do_task(read_recording, (oxr_task){model, NULL, recording, &own, error}, report)
             : oxr_do_job(time_model, &given, (oxr_job_inputs){{model}, &inputs, 1}, &own, report,
                          error);
}
