/* Making sessions, holding them and running them. */
#include "engine/engine.h"
#include "os/clock.h"
#include "worker.h"

#include <stdlib.h>

typedef struct named_values {
  const char **names;
  ort_value **values;
} named_values;

static oxr_status open_parcels(oxr_arena *arena, const oxr_parcels *parcels, bool aligned,
                               named_values *opened, oxr_error *error) {
  OXR_NEW(arena, opened->names, parcels->count);
  OXR_NEW(arena, opened->values, parcels->count);
  for (size_t i = 0; i < parcels->count; i++) {
    opened->names[i] = parcels->items[i].name;
    OXR_TRY(oxr_value_from_parcel(arena, &parcels->items[i], aligned, &opened->values[i], error));
  }
  return OXR_OK;
}

static oxr_status configure(oxr_arena *arena, const oxr_request *request, void **result,
                            oxr_error *error) {
  const oxr_session_request *settings = request->session;
  bool timed = request->repeat > 0;
  OXR_TRY(oxr_new_session_options(arena, !timed, result, error));
  void *options = *result;
  ORT_TRY(SetSessionGraphOptimizationLevel(options, (int)settings->level));
  if (settings->log && !oxr_runtime.setup.providers.count)
    ORT_TRY(SetSessionLogSeverityLevel(options, ORT_LOG_INFO));
  if (!oxr_blank(settings->disabled))
    ORT_TRY(AddSessionConfigEntry(options, "optimization.disable_specified_optimizers",
                                  settings->disabled));
  if (settings->weights_root)
    ORT_TRY(AddSessionConfigEntry(options, "session.model_external_initializers_file_folder_path",
                                  settings->weights_root));
  /* The pool is lent for one request, so a session that is held allocates from the heap. */
  if (settings->lean || (!timed && !request->session_id))
    OXR_TRY(oxr_spare_memory(options, !request->session_id, !settings->lean, error));
  if (timed)
    ORT_TRY(SetIntraOpNumThreads(options, oxr_runtime.timed_threads));
  else
    ORT_TRY(DisablePerSessionThreads(options));
  const ort_path *path;
  if (settings->profile_prefix) {
    OXR_TRY(oxr_ort_path(arena, settings->profile_prefix, &path));
    ORT_TRY(EnableProfiling(options, path));
  }
  if (settings->graph_path) {
    OXR_TRY(oxr_ort_path(arena, settings->graph_path, &path));
    ORT_TRY(SetOptimizedModelFilePath(options, path));
    ORT_TRY(AddSessionConfigEntry(
        options, "session.optimized_model_external_initializers_file_name", "graph.data"));
  }
  named_values weights;
  OXR_TRY(open_parcels(arena, &settings->weights, timed, &weights, error));
  if (settings->weights.count)
    ORT_TRY(
        AddExternalInitializers(options, weights.names, weights.values, settings->weights.count));
  return OXR_OK;
}

/* Loads a session. `owner` keeps the session and its weights, and `arena` the log. */
static oxr_status load(oxr_arena *owner, oxr_arena *arena, const oxr_request *request,
                       void **session, oxr_response *response, oxr_error *error) {
  void *options = oxr_runtime.session_options;
  if (request->session)
    OXR_TRY(configure(owner, request, &options, error));
  else if (request->model_path)
    OXR_TRY(oxr_analysis_options(owner, &options, error));
  if (request->model_path)
    ORT_TRY(AddSessionConfigEntry(options, "ep.context_file_path", request->model_path));
  oxr_log log = {{.arena = arena}, {.arena = arena}};
  oxr_collect_log(&log);
  int64_t start = oxr_os_nanoseconds();
  ort_status *failure = oxr_runtime.api.CreateSessionFromArray(
      oxr_runtime.environment, request->model.data, request->model.size, options, session);
  if (!failure) response->load_nanoseconds = OXR_MAX(oxr_os_nanoseconds() - start, 1);
  oxr_collect_log(NULL);
  response->log = oxr_text_string(&log.messages);
  response->placements = oxr_text_string(&log.placements);
  OXR_TRY(oxr_ort_check(failure, error));
  return oxr_defer(owner, oxr_runtime.api.ReleaseSession, *session);
}

static oxr_status end_profile(oxr_arena *arena, void *session, oxr_response *response,
                              oxr_error *error) {
  char *path;
  ORT_TRY(SessionEndProfiling(session, oxr_runtime.heap, &path));
  response->profile_path = oxr_format(arena, "%s", path);
  oxr_runtime.heap->free(oxr_runtime.heap, path);
  return response->profile_path ? OXR_OK : OXR_NO_MEMORY;
}

static oxr_status run(oxr_arena *arena, const oxr_request *request, void *session,
                      oxr_response *response, oxr_error *error) {
  int64_t repeat = request->repeat;
  size_t count = request->outputs.count;
  named_values inputs;
  ort_value **outputs;
  OXR_TRY(open_parcels(arena, &request->inputs, repeat, &inputs, error));
  OXR_NEW(arena, outputs, count);
  for (int64_t round = repeat ? -request->warmup : -1; round < repeat; round++) {
    for (size_t i = 0; i < count; i++) {
      oxr_runtime.api.ReleaseValue(outputs[i]);
      outputs[i] = NULL;
    }
    int64_t start = oxr_os_nanoseconds();
    ort_status *failure =
        oxr_runtime.api.Run(session, oxr_runtime.run_options, inputs.names, inputs.values,
                            request->inputs.count, request->outputs.items, count, outputs);
    if (round >= 0) OXR_PUSH(arena, response->nanoseconds, oxr_os_nanoseconds() - start);
    if (failure && oxr_allocator_passed_limit()) response->outcome = OXR_OVER_BUDGET;
    OXR_TRY(oxr_ort_check(failure, error));
  }
  for (size_t i = 0; i < count; i++)
    OXR_TRY(oxr_defer(arena, oxr_runtime.api.ReleaseValue, outputs[i]));
  OXR_NEW(arena, response->outputs.items, response->outputs.count = count);
  for (size_t i = 0; i < count; i++)
    OXR_TRY(oxr_parcel_from_value(arena, outputs[i], &response->outputs.items[i], error));
  return OXR_OK;
}

typedef struct held_session {
  int64_t id;
  oxr_arena arena;
  void *session;
  struct held_session *next;
} held_session;

static held_session *held_sessions;

/* Returns the link to the session of that id, or the one at the end of the list. */
static held_session **find_held(int64_t id) {
  held_session **link = &held_sessions;
  while (*link && (*link)->id != id) link = &(*link)->next;
  return link;
}

static void drop_held(int64_t id) {
  held_session **link = find_held(id), *held = *link;
  if (!held) return;
  *link = held->next;
  oxr_arena_free(&held->arena);
  free(held);
}

static oxr_status open_held(oxr_arena *arena, const oxr_request *request, void **session,
                            oxr_response *response, oxr_error *error) {
  held_session **link = find_held(request->session_id);
  if (!*link) {
    OXR_NEED(*link = calloc(1, sizeof **link));
    (*link)->id = request->session_id;
    oxr_status status = load(&(*link)->arena, arena, request, &(*link)->session, response, error);
    if (status) drop_held(request->session_id);
    OXR_TRY(status);
  }
  *session = (*link)->session;
  return OXR_OK;
}

oxr_status oxr_serve_model(oxr_arena *arena, const oxr_request *request, oxr_response *response,
                           oxr_error *error) {
  void *session;
  OXR_EACH (id, request->released) drop_held(*id);
  oxr_allocator_begin(request);
  response->outcome = OXR_REFUSED;
  OXR_TRY(request->session_id ? open_held(arena, request, &session, response, error)
                              : load(arena, arena, request, &session, response, error));
  response->outcome = OXR_FAILED;
  if (request->outputs.count) OXR_TRY(run(arena, request, session, response, error));
  return request->session && request->session->profile_prefix
             ? end_profile(arena, session, response, error)
             : OXR_OK;
}
