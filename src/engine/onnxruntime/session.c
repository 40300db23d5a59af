/* A compiled segment is a session of the worker. One that runs once is made, run and dropped in a
 * single request. Others are held, and are made again if the worker has lost them. */
#include "base/paths.h"
#include "base/scratch.h"
#include "engine/onnxruntime/adapter.h"
#include "engine/onnxruntime/widening.h"
#include "engine/parcels.h"
#include "engine/shortage.h"

/* Earlier releases cannot be told where a model in memory has its external data. They get a copy
 * of each weight, as do sessions that are timed. */
enum { FIRST_WITH_DATA_FOLDER = 1022 };

/* The forms in which a segment for analysis is offered, until the runtime accepts one. */
typedef enum form { PLAIN, WIDENED, SIZED, FORMS } form;

typedef struct session {
  oxr_ort_engine *ort;
  int64_t id;          /* under which the worker holds it, or 0 */
  unsigned generation; /* of that worker */
  form form;
  uint64_t signature; /* of the feeds that its model was written for */

  oxr_arena model_arena; /* for the next four, and for the copies of its weights */
  oxr_feeds inputs;      /* of that model, weights included */
  oxr_names outputs;
  const char *weights_root; /* see oxr_segment */
  oxr_map narrowed;         /* see oxr_widen_bfloat16 */
} session;

static bool is_held(const session *self) {
  return self->id && self->generation == self->ort->client.generation;
}

static bool is_deployed(const oxr_compiled *compiled) {
  return compiled->settings.mode == OXR_UNOPTIMIZED || compiled->settings.mode == OXR_OPTIMIZED;
}

/* Out of memory, the worker keeps the session until it ends. */
static void release(void *context) {
  session *self = context;
  int64_t *slot = is_held(self) ? OXR_APPEND(self->ort->arena, self->ort->released) : NULL;
  if (slot) *slot = self->id;
  oxr_arena_free(&self->model_arena);
  *self = (session){self->ort, .form = self->form};
}

/* Covers all that the model of a segment says about its feeds. */
static uint64_t signature_of(const oxr_feeds *feeds, form own) {
  uint64_t signature = 0;
  OXR_EACH (feed, *feeds) {
    const oxr_tensor *tensor = feed->tensor;
    signature = oxr_mix(oxr_mix(signature, (uint64_t)feed->value), tensor->dtype);
    signature = oxr_mix(oxr_mix(signature, tensor->item_dtype), tensor->rank);
    if (oxr_is_sequence(tensor)) signature = oxr_mix(signature, tensor->count > 0);
    if (tensor->keys) signature = oxr_mix(signature, tensor->keys->dtype);
    for (size_t i = 0; own == SIZED && i < tensor->rank; i++)
      signature = oxr_mix(signature, (uint64_t)tensor->dims[i]);
  }
  return signature;
}

static oxr_status write_model(session *self, const oxr_compiled *compiled, oxr_arena *arena,
                              const oxr_feeds *feeds, oxr_span *bytes, oxr_error *error) {
  const oxr_engine_settings *settings = &compiled->settings;
  const oxr_model *model = compiled->segment.program->flat->model;
  oxr_arena *lasting = &self->model_arena;
  oxr_model_proto proto;
  oxr_segment segment = compiled->segment;
  segment.feeds = *feeds;
  segment.sized = self->form == SIZED;
  if (is_deployed(compiled) && !settings->repeat && self->ort->release >= FIRST_WITH_DATA_FOLDER)
    segment.weights_root = &self->weights_root;
  oxr_segment_use use = is_deployed(compiled)               ? OXR_TO_OPTIMIZE
                        : settings->mode == OXR_AS_DECLARED ? OXR_TO_LOAD
                                                            : OXR_TO_RUN;
  OXR_TRY(settings->mode == OXR_AS_WRITTEN
              ? oxr_written_model(lasting, segment.program, &proto)
              : oxr_segment_model(lasting, &segment, use, &proto, &self->inputs));
  if (self->form == WIDENED)
    OXR_TRY(oxr_widen_bfloat16(lasting, model, proto.graph, &self->inputs, &self->narrowed, error));
  OXR_EACH (output, proto.graph->outputs) OXR_PUSH(lasting, self->outputs, output->name);
  self->signature = signature_of(feeds, self->form);
  if (!model->is_opaque) return oxr_segment_bytes(arena, model, &proto, bytes, error);
  *bytes = oxr_storage_span(model->storage);
  return OXR_OK;
}

/* `*folder` is for the files that the runtime writes, or stays NULL. */
static oxr_status describe_session(const oxr_compiled *compiled, oxr_arena *arena,
                                   oxr_session_request *request, const char **folder,
                                   oxr_error *error) {
  const oxr_engine_settings *settings = &compiled->settings;
  *request = (oxr_session_request){
      .level = oxr_ort_level(settings),
      .disabled = oxr_ort_disabled_passes(arena, (oxr_ort_engine *)compiled->engine,
                                          &settings->disabled_passes),
      .lean = settings->lean || !is_deployed(compiled),
      .log = settings->list_passes || settings->keep_log};
  OXR_NEED(request->disabled);
  if (!settings->keep_graph && !settings->keep_profile) return OXR_OK;
  OXR_TRY(oxr_scratch_in(compiled->arena, folder, error));
  if (settings->keep_graph)
    OXR_NEED(request->graph_path = oxr_format(arena, "%s/graph.onnx", *folder));
  if (settings->keep_profile)
    OXR_NEED(request->profile_prefix = oxr_format(arena, "%s/run", *folder));
  return OXR_OK;
}

static oxr_status add_parcel(const session *self, oxr_compiled *compiled, oxr_arena *arena,
                             oxr_feed feed, oxr_parcels *parcels, oxr_error *error) {
  const oxr_segment *segment = &compiled->segment;
  oxr_pool *pool = self->ort->client.pool;
  oxr_parcel *parcel = OXR_APPEND(arena, *parcels);
  OXR_NEED(parcel);
  parcel->name = oxr_value_at(segment->program, feed.value)->name;
  oxr_status status = oxr_pack(pool, arena, feed.tensor, parcel);
  if (status != OXR_NO_RESOURCES) return status;
  compiled->attempt.outcome = OXR_SHORT_OF_RESOURCES;
  const oxr_response full = {.outcome = OXR_SHORT_OF_RESOURCES,
                             .refused_bytes = (int64_t)oxr_tensor_footprint(feed.tensor)};
  return oxr_check_shortage(&full, pool, segment, error);
}

/* Puts this run's tensors in the place of those that the model was written for. Both lists are in
 * one order, but the model takes no empty sequence as an input. */
static oxr_status replace_inputs(session *self, oxr_arena *arena, const oxr_feeds *feeds) {
  oxr_feed *input = self->inputs.items;
  OXR_EACH (feed, *feeds) {
    if (oxr_is_sequence(feed->tensor) && !feed->tensor->count) continue;
    *input = *feed;
    if (self->form == WIDENED && feed->tensor->dtype == OXR_BFLOAT16) {
      oxr_tensor *wide = oxr_tensor_convert(feed->tensor, OXR_FLOAT32);
      OXR_TRY(oxr_tensor_keep(arena, wide));
      input->tensor = wide;
    }
    input++;
  }
  return OXR_OK;
}

static oxr_status add_tensors(session *self, oxr_compiled *compiled, oxr_arena *arena,
                              oxr_request *request, oxr_error *error) {
  const oxr_segment *segment = &compiled->segment;
  OXR_EACH (input, self->inputs) {
    bool is_weight = is_deployed(compiled) &&
                     input->tensor == oxr_value_at(segment->program, input->value)->constant;
    if (is_weight && request->session)
      OXR_TRY(add_parcel(self, compiled, &self->model_arena, *input, &request->session->weights,
                         error));
    else if (!is_weight && request->outputs.count)
      OXR_TRY(add_parcel(self, compiled, arena, *input, &request->inputs, error));
  }
  return OXR_OK;
}

/* The runtime does not tell what an empty sequence is a sequence of. */
static oxr_dtype item_dtype(const oxr_program *program, int value) {
  for (const oxr_step *step; value >= 0; value = step ? oxr_operand(step, 0) : -1) {
    const oxr_type *declared = oxr_value_at(program, value)->declared;
    const oxr_tensor_type *item =
        declared && declared->sequence ? oxr_declared_tensor(declared->sequence->item) : NULL;
    if (item) return (oxr_dtype)item->dtype;
    step = oxr_producer(program, value);
    if (step && oxr_node_is(step->node, "SequenceEmpty ZipMap"))
      return (oxr_dtype)oxr_int_attribute(step->node, "dtype", OXR_FLOAT32);
  }
  return OXR_UNDEFINED;
}

/* Gives OXR_INVALID, with no message, if one of them is damaged. */
static oxr_status unpack_results(const session *self, oxr_compiled *compiled, oxr_arena *arena,
                                 const oxr_response *response) {
  const oxr_segment *segment = &compiled->segment;
  oxr_attempt *attempt = &compiled->attempt;
  OXR_NEW(arena, attempt->results, segment->wanted.count);
  for (size_t i = 0; i < OXR_MIN(response->outputs.count, segment->wanted.count); i++) {
    oxr_tensor **result = &attempt->results[i];
    oxr_status status = oxr_unpack(self->ort->client.pool, &response->outputs.items[i], result);
    if (status) oxr_tensor_release(*result);
    OXR_TRY(status);
    OXR_TRY(oxr_tensor_keep(arena, *result));
    if ((*result)->dtype == OXR_FLOAT32 &&
        oxr_map_get(&self->narrowed, self->outputs.items[i]) >= 0)
      OXR_TRY(oxr_tensor_keep(arena, *result = oxr_tensor_convert(*result, OXR_BFLOAT16)));
    if (oxr_is_sequence(*result) && !(*result)->count)
      (*result)->item_dtype = item_dtype(segment->program, segment->wanted.items[i]);
  }
  return OXR_OK;
}

static oxr_status read_results(const session *self, oxr_compiled *compiled, oxr_arena *arena,
                               oxr_response *response) {
  oxr_attempt *attempt = &compiled->attempt;
  oxr_status status = unpack_results(self, compiled, arena, response);
  if (status == OXR_INVALID) {
    oxr_client_reject(&self->ort->client, response);
    memset((void *)attempt->results, 0, compiled->segment.wanted.count * sizeof(oxr_tensor *));
    status = OXR_OK;
  }
  attempt->outcome = (oxr_outcome)response->outcome;
  oxr_error_set(&attempt->cause, "%s", response->text);
  if (attempt->outcome) attempt->lack = oxr_ort_lack(attempt->cause.message);
  if (attempt->outcome && compiled->settings.reuse == OXR_NO_RUN)
    attempt->node = oxr_ort_named_node(compiled->segment.program, attempt->cause.message);
  return status;
}

/* Reads the times, the log and the files that the settings asked for. */
static oxr_status read_records(oxr_compiled *compiled, const oxr_request *request,
                               const oxr_response *response, oxr_error *error) {
  oxr_arena *arena = compiled->arena;
  compiled->seconds.count = 0;
  OXR_EACH (time, response->nanoseconds) OXR_PUSH(arena, compiled->seconds, (double)*time * 1e-9);
  if (response->profile_path) {
    oxr_storage *file;
    const char *path = oxr_path_beside(arena, request->session->profile_prefix,
                                       oxr_file_name(response->profile_path));
    OXR_NEED(path);
    OXR_TRY(
        oxr_blame(oxr_storage_map_in(arena, path, &file, error), error, "the runtime's profile"));
    compiled->profile = oxr_storage_span(file);
  }
  if (!request->session) return OXR_OK;
  const char *log = response->log ? response->log : "";
  compiled->compile_seconds = (double)response->load_nanoseconds * 1e-9;
  if (compiled->settings.list_passes) OXR_TRY(oxr_ort_read_passes(compiled, log));
  if (compiled->settings.keep_log) OXR_NEED(compiled->log = oxr_format(arena, "%s", log));
  if (!request->session->graph_path || !response->load_nanoseconds) return OXR_OK;
  OXR_TRY(oxr_load_model_in(arena, request->session->graph_path, &compiled->graph, error));
  compiled->graph->label = OXR_ORT_GRAPH_LABEL;
  return OXR_OK;
}

/* An EPContext node may name a file beside its model, which a model in memory does not have. */
static const char *context_path(const oxr_program *program) {
  OXR_EACH (step, program->steps)
    if (oxr_equal(step->node->op_type, "EPContext")) return program->flat->model->path;
  return NULL;
}

/* One request, which makes the session unless the worker holds it, and runs it if `runs`. */
static oxr_status ask(session *self, oxr_compiled *compiled, oxr_arena *arena,
                      const oxr_feeds *feeds, bool runs, oxr_error *error) {
  const oxr_engine_settings *settings = &compiled->settings;
  oxr_ort_engine *ort = self->ort;
  oxr_request request = {.memory_limit = (int64_t)settings->memory_limit,
                         .warmup = (int64_t)settings->warmup,
                         .repeat = (int64_t)settings->repeat};
  oxr_session_request session_request;
  oxr_response response;
  const char *folder = NULL;
  if (is_held(self) && self->signature == signature_of(feeds, self->form)) {
    OXR_TRY(replace_inputs(self, arena, feeds));
  } else {
    release(self);
    OXR_TRY(write_model(self, compiled, arena, feeds, &request.model, error));
    if (self->form == WIDENED && !self->narrowed.count) {
      compiled->attempt.outcome = OXR_REFUSED;
      return OXR_OK;
    }
    if (ort->providers.count) request.model_path = context_path(compiled->segment.program);
    if (settings->reuse == OXR_MANY_RUNS) self->id = ++ort->sessions;
    if (self->id || is_deployed(compiled))
      OXR_TRY(
          describe_session(compiled, arena, request.session = &session_request, &folder, error));
    session_request.weights_root = self->weights_root;
  }
  if (runs) request.outputs = self->outputs;
  OXR_TRY(add_tensors(self, compiled, arena, &request, error));
  OXR_TRY(oxr_pool_free_list(ort->client.pool, arena, &request.free_list));
  request.session_id = self->id;
  request.released = ort->released;
  ort->released.count = 0;

  oxr_status status =
      oxr_client_ask(&ort->client, arena, &request, &compiled->segment, &response, error);
  if (folder && (!status || status == OXR_NO_RESOURCES))
    OXR_TRY(oxr_check_scratch_folder(arena, folder, error));
  if (response.load_nanoseconds) self->generation = ort->client.generation;
  compiled->attempt.outcome = (oxr_outcome)response.outcome;
  OXR_TRY(status);
  if (ort->providers.count && response.load_nanoseconds && settings->reuse != OXR_NO_RUN)
    OXR_TRY(oxr_ort_note_placement(ort, compiled, arena, response.placements));
  OXR_TRY(read_results(self, compiled, arena, &response));
  return read_records(compiled, &request, &response, error);
}

static size_t count_files_on_disk(const oxr_model *model, const oxr_feeds *feeds) {
  size_t count = oxr_storage_on_disk(model->storage);
  OXR_EACH (file, model->data_files) count += oxr_storage_on_disk(file->storage);
  const oxr_storage *last = NULL;
  OXR_EACH (feed, *feeds) {
    if (feed->tensor->storage != last) count += oxr_storage_on_disk(feed->tensor->storage);
    last = feed->tensor->storage;
  }
  return count;
}

/* TensorRT's TF32 is set for a whole process. It is on only for timing, so the worker starts again
 * when timing starts or ends. */
static void choose_tf32(oxr_ort_engine *ort, bool timed) {
  if (!ort->uses_tensorrt || ort->client.setup.forbids_tf32 == !timed) return;
  ort->client.setup.forbids_tf32 = !timed;
  oxr_os_stop_child(&ort->client.process, false);
}

/* The worker opens mapped files by their paths, so it reads nothing or other bytes if one is moved
 * or replaced meanwhile. The request is then made again, with copies from the mapping. */
static oxr_status ask_until_steady(session *self, oxr_compiled *compiled, oxr_arena *arena,
                                   const oxr_feeds *feeds, bool runs, oxr_error *error) {
  const oxr_model *model = compiled->segment.program->flat->model;
  choose_tf32(self->ort, compiled->settings.repeat);
  for (;;) {
    OXR_TRY(oxr_client_start(&self->ort->client, arena, error));
    size_t files = count_files_on_disk(model, feeds);
    compiled->attempt = (oxr_attempt){OXR_RAN};
    oxr_status status = ask(self, compiled, arena, feeds, runs, error);
    if (status == OXR_CANCELLED) return status;
    OXR_TRY(oxr_verify_model(model, error));
    if (count_files_on_disk(model, feeds) >= files) return status;
    release(self);
  }
}

static oxr_status ask_in_any_form(oxr_compiled *compiled, oxr_arena *arena, const oxr_feeds *feeds,
                                  bool runs, oxr_error *error) {
  session *self = compiled->state;
  OXR_TRY(ask_until_steady(self, compiled, arena, feeds, runs, error));
  if (compiled->attempt.outcome != OXR_REFUSED || compiled->settings.mode != OXR_FOR_ANALYSIS)
    return OXR_OK;
  const oxr_attempt refusal = compiled->attempt;
  while (compiled->attempt.outcome == OXR_REFUSED && self->form + 1 < FORMS) {
    self->form++;
    OXR_TRY(ask_until_steady(self, compiled, arena, feeds, runs, error));
  }
  if (compiled->attempt.outcome == OXR_REFUSED) {
    compiled->attempt = refusal;
    self->form = PLAIN;
  }
  if (self->form != WIDENED) return OXR_OK;
  return oxr_remarks_add(self->ort->arena, &self->ort->engine.remarks, OXR_WHY_WIDENED,
                         "this provider lacks bfloat16 kernels, so those nodes ran in float32 and "
                         "their results were rounded");
}

oxr_status oxr_ort_compile(oxr_compiled *compiled, oxr_error *error) {
  session *self;
  OXR_NEW(compiled->arena, self, 1);
  self->ort = (oxr_ort_engine *)compiled->engine;
  compiled->state = self;
  OXR_TRY(oxr_defer(compiled->arena, release, self));
  if (compiled->settings.reuse == OXR_ONE_RUN) return OXR_OK;
  return ask_in_any_form(compiled, compiled->arena, &compiled->segment.feeds, false, error);
}

oxr_status oxr_ort_run(oxr_compiled *compiled, oxr_arena *arena, const oxr_feeds *feeds,
                       oxr_error *error) {
  oxr_status status = ask_in_any_form(compiled, arena, feeds, true, error);
  if (compiled->settings.reuse == OXR_ONE_RUN) release(compiled->state);
  return status;
}
