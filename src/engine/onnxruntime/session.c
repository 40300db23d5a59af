#include "engine/session.h"

#include "engine/onnxruntime/adapter.h"
#include "engine/shortage.h"

/* Earlier releases cannot be told where a model in memory has its external data. They get a copy
 * of each weight, as do sessions that are timed. */
enum { FIRST_WITH_DATA_FOLDER = 1022 };

static void free_scratch(void *scratch) { oxr_scratch_free(scratch); }

static oxr_status collect(oxr_arena *arena, const oxr_exchange *exchange, oxr_session *session,
                          oxr_error *error) {
  const oxr_response *response = &exchange->response;
  session->log = response->log ? response->log : "";
  session->load_seconds = (double)response->load_nanoseconds * 1e-9;
  OXR_EACH (time, response->nanoseconds) OXR_PUSH(arena, session->seconds, (double)*time * 1e-9);
  if (response->profile_path) {
    oxr_storage *file;
    OXR_TRY(oxr_blame(oxr_storage_map_in(arena, response->profile_path, &file, error), error,
                      "the runtime's profile"));
    session->profile = oxr_storage_span(file);
  }
  const char *path = exchange->request.session->graph_path;
  if (!path || !response->load_nanoseconds) return OXR_OK;
  OXR_TRY(oxr_load_model_in(arena, path, &session->graph, error));
  session->graph->label = "the optimized graph";
  return OXR_OK;
}

oxr_status oxr_run_session(const oxr_job_context *job, oxr_arena *arena, const oxr_segment *segment,
                           const oxr_session_settings *settings, oxr_session *session) {
  *session = (oxr_session){0};
  oxr_text disabled = {.arena = arena};
  /* The runtime's header says commas, but it splits this list at semicolons. */
  OXR_EACH (name, settings->disabled)
    oxr_text_add(&disabled, "%s%s", disabled.size ? ";" : "", *name);
  oxr_session_request wish = {.level = settings->level,
                              .disabled = oxr_text_string(&disabled),
                              .lean = settings->lean,
                              .warmup = (int64_t)settings->warmup,
                              .repeat = (int64_t)settings->repeat,
                              .log = settings->keep_log};
  OXR_NEED(wish.disabled);
  const char *folder = NULL;
  if (settings->keep_graph || settings->keep_profile) {
    oxr_scratch *scratch;
    OXR_TRY(oxr_scratch_new(NULL, &scratch, &folder, job->error));
    OXR_TRY(oxr_defer(arena, free_scratch, scratch));
  }
  if (settings->keep_graph) OXR_NEED(wish.graph_path = oxr_format(arena, "%s/graph.onnx", folder));
  if (settings->keep_profile) OXR_NEED(wish.profile_prefix = oxr_format(arena, "%s/run", folder));
  oxr_exchange exchange = {
      .use = OXR_TO_OPTIMIZE, .load_only = settings->load_only, .request.session = &wish};
  oxr_segment own = *segment;
  own.by_reference = !settings->repeat && job->engine->release >= FIRST_WITH_DATA_FOLDER;
  oxr_status status =
      oxr_ask_worker(job->engine, arena, &own, &exchange, &session->attempt, job->error);
  if (folder && (!status || status == OXR_NO_RESOURCES))
    OXR_TRY(oxr_check_scratch_folder(arena, folder, job->error));
  OXR_TRY(status);
  return collect(arena, &exchange, session, job->error);
}

oxr_status oxr_optimize_model(const oxr_job_context *job, oxr_arena *arena, const oxr_model *model,
                              oxr_level level, oxr_session *session) {
  oxr_program *program;
  oxr_feeds feeds = {0};
  oxr_segment whole;
  oxr_tensor *anything = oxr_tensor_new(OXR_FLOAT32, (oxr_shape){0});
  OXR_TRY(oxr_tensor_keep(arena, anything));
  OXR_TRY(oxr_program_of_model(arena, model, &program, job->error));
  OXR_EACH (input, program->inputs)
    if (!oxr_value_at(program, *input)->constant)
      OXR_PUSH(arena, feeds, (oxr_feed){*input, anything});
  OXR_TRY(oxr_whole_segment(arena, program, &feeds, &whole));
  oxr_session_settings settings = {level, .lean = true, .load_only = true, .keep_graph = true};
  OXR_TRY(oxr_run_session(job, arena, &whole, &settings, session));
  if (session->graph) return OXR_OK;
  oxr_error cause = session->attempt.cause;
  settings.keep_graph = false;
  OXR_TRY(oxr_run_session(job, arena, &whole, &settings, session));
  if (session->attempt.outcome) return OXR_OK;
  return OXR_FAIL(job->error, OXR_UNAVAILABLE,
                  "%s: it loads, but ONNX Runtime cannot save its optimized graph: %s",
                  model->label, cause.message);
}

oxr_status oxr_load_as_written(const oxr_job_context *job, oxr_arena *arena,
                               const oxr_program *program, oxr_attempt *attempt) {
  oxr_model_proto proto = program->flat->model->proto;
  oxr_graph graph = *proto.graph;
  oxr_map inputs = {0};
  OXR_EACH (input, graph.inputs) OXR_TRY(oxr_map_put(arena, &inputs, input->name, 1));
  graph.initializers.count = graph.initializers.capacity = graph.inputs.capacity = 0;
  OXR_EACH (weight, proto.graph->initializers) {
    int value = weight->name ? oxr_map_get(&program->by_name, weight->name) : -1;
    if (value < 0 || oxr_initializer_size(weight) <= OXR_INLINE_BYTES) {
      OXR_PUSH(arena, graph.initializers, *weight);
    } else if (oxr_map_get(&inputs, weight->name) < 0) {
      oxr_value_info input = {.name = weight->name};
      OXR_TRY(oxr_type_of(arena, oxr_value_at(program, value)->constant, true, &input.type));
      OXR_PUSH(arena, graph.inputs, input);
    }
  }
  proto.graph = &graph;
  oxr_exchange exchange = {.load_only = true, .written = &proto};
  return oxr_ask_worker(job->engine, arena, &(oxr_segment){.program = program}, &exchange, attempt,
                        job->error);
}

oxr_status oxr_whole_segment(oxr_arena *arena, const oxr_program *program, const oxr_feeds *feeds,
                             oxr_segment *segment) {
  *segment = (oxr_segment){.program = program, .feeds = *feeds};
  for (size_t i = 0; i < program->steps.count; i++) OXR_PUSH(arena, segment->steps, (int)i);
  OXR_EACH (output, program->outputs) OXR_TRY(oxr_ids_add_once(arena, &segment->wanted, *output));
  return OXR_OK;
}
