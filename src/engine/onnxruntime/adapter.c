/* ONNX Runtime as an engine: the library's side of the conversation with onnxray-worker. */
#include "engine/onnxruntime/adapter.h"

#include "engine/installation.h"
#include "engine/onnxruntime/widening.h"
#include "engine/pool.h"
#include "engine/shortage.h"
#include "engine/watch.h"
#include "os/channel.h"

#include <stdlib.h>

/* A mapped weight smaller than this is copied: that is cheaper than mapping it again. */
enum { WORTH_MAPPING = 1 << 18 };

typedef struct ort_engine {
  oxr_engine engine;
  const oxr_options *options;
  const char *worker, *library;
  oxr_pool *pool;
  oxr_os_child process;
} ort_engine;

static void shut_down(void *context) {
  ort_engine *self = context;
  oxr_os_stop_child(&self->process, false);
  oxr_pool_close(self->pool);
  self->pool = NULL;
}

static oxr_status await_response(const ort_engine *self, const oxr_request *request,
                                 const oxr_segment *segment, oxr_error *error) {
  const oxr_session_request *session = request->session;
  oxr_watch watch = oxr_start_watch(self->options, request->outputs.count ? segment : NULL,
                                    session ? OXR_MAX(session->warmup + session->repeat, 1) : 1);
  while (!oxr_os_wait_to_receive(self->process.channel, OXR_HEARTBEAT_MILLISECONDS))
    OXR_TRY(oxr_heartbeat(&watch, error));
  return OXR_OK;
}

/* A worker that crashes gives the outcome OXR_CRASHED. `segment` is NULL for the first request. */
static oxr_status converse(ort_engine *self, oxr_arena *arena, const oxr_request *request,
                           const oxr_segment *segment, oxr_response *response, oxr_error *error) {
  oxr_os_handle socket = self->process.channel;
  *response = (oxr_response){0};
  oxr_status status = oxr_send(arena, socket, &oxr_request_schema, request);
  if (!status) status = await_response(self, request, segment, error);
  if (!status) status = oxr_receive(arena, socket, &oxr_response_schema, response);
  if (status || response->exits) {
    oxr_os_ending ending = oxr_os_stop_child(&self->process, status == OXR_IO);
    OXR_TRY(status == OXR_IO ? oxr_explain_ending(arena, ending, segment, response, error)
                             : status);
  }
  return oxr_check_shortage(response, self->pool, segment, error);
}

static oxr_status start(ort_engine *self, oxr_arena *arena, const char **version,
                        oxr_error *error) {
  if (!self->pool) OXR_TRY(oxr_pool_open(&self->pool, error));
  OXR_TRY(oxr_start_worker(&self->process, self->worker, self->pool, error));
  const oxr_options *options = self->options;
  oxr_request request = {.version = oxr_version(),
                         .library = self->library,
                         .provider = options->provider,
                         .threads = options->threads,
                         .custom_ops = options->custom_ops};
  oxr_response response;
  oxr_status status = converse(self, arena, &request, NULL, &response, error);
  if (status || response.outcome) oxr_os_stop_child(&self->process, false);
  OXR_TRY(status);
  *version = response.text ? response.text : "";
  if (response.outcome == OXR_CRASHED)
    return OXR_FAIL(
        error, OXR_UNAVAILABLE,
        "%s: ONNX Runtime crashed as it started (%s); check --provider and --custom-ops",
        self->library, *version);
  return response.outcome ? OXR_FAIL(error, OXR_UNAVAILABLE, "%s", *version) : OXR_OK;
}

/* Gives OXR_NO_RESOURCES, with no message, if the pool has no room. */
static oxr_status pack(ort_engine *self, oxr_arena *arena, const oxr_tensor *tensor,
                       oxr_parcel *parcel) {
  parcel->dtype = tensor->dtype;
  parcel->size = (int64_t)tensor->size;
  parcel->dims = (oxr_integers){(int64_t *)tensor->dims, tensor->rank, 0};
  const uint8_t *data = tensor->data;
  if (oxr_is_sequence(tensor)) {
    OXR_NEW(arena, parcel->items.items, parcel->items.count = tensor->count);
    for (size_t i = 0; i < tensor->count; i++)
      OXR_TRY(pack(self, arena, tensor->items[i], &parcel->items.items[i]));
  } else if (tensor->size <= OXR_SMALL_PARCEL) {
    parcel->bytes = (oxr_span){data, tensor->size};
  } else if (tensor->size >= WORTH_MAPPING && oxr_storage_on_disk(tensor->storage)) {
    parcel->file = tensor->storage->path;
    parcel->offset = data - tensor->storage->data;
  } else {
    if (!oxr_pool_holds(self->pool, data)) {
      oxr_storage *copy = oxr_pool_allocate(self->pool, tensor->size);
      if (!copy) return OXR_NO_RESOURCES;
      OXR_TRY(oxr_defer(arena, oxr_storage_release, copy));
      data = memcpy(copy->data, data, tensor->size);
    }
    parcel->offset = data - self->pool->mapping->data;
  }
  return OXR_OK;
}

static oxr_status unpack(ort_engine *self, const oxr_parcel *parcel, oxr_tensor **tensor,
                         oxr_error *error) {
  if (!parcel->dtype) {
    OXR_NEED(*tensor = oxr_sequence_new(
                 parcel->items.count ? (oxr_dtype)parcel->items.items[0].dtype : OXR_UNDEFINED,
                 parcel->items.count));
    for (size_t i = 0; i < parcel->items.count; i++)
      OXR_TRY(unpack(self, &parcel->items.items[i], &(*tensor)->items[i], error));
    return OXR_OK;
  }
  bool small = parcel->size <= OXR_SMALL_PARCEL;
  oxr_storage *storage =
      small ? oxr_storage_new(parcel->bytes.size)
            : oxr_pool_claim(self->pool, (uint64_t)parcel->offset, (size_t)parcel->size);
  OXR_NEED(storage);
  if (parcel->bytes.size && small) memcpy(storage->data, parcel->bytes.data, parcel->bytes.size);
  oxr_status status =
      oxr_tensor_view((oxr_dtype)parcel->dtype, (oxr_shape){parcel->dims.count, parcel->dims.items},
                      oxr_storage_span(storage), storage, tensor, error);
  oxr_storage_release(storage);
  return oxr_blame(status, error, "a result of ONNX Runtime");
}

/* The runtime does not tell what an empty sequence is a sequence of. */
static oxr_dtype item_dtype(const oxr_program *program, int value) {
  for (const oxr_step *step; value >= 0; value = step ? oxr_operand(step, 0) : -1) {
    const oxr_type *declared = oxr_value_at(program, value)->declared;
    const oxr_tensor_type *item =
        declared && declared->sequence ? oxr_declared_tensor(declared->sequence->item) : NULL;
    if (item) return (oxr_dtype)item->dtype;
    step = oxr_producer(program, value);
    if (step && oxr_node_is(step->node, "SequenceEmpty"))
      return (oxr_dtype)oxr_int_attribute(step->node, "dtype", OXR_FLOAT32);
  }
  return OXR_UNDEFINED;
}

static oxr_status pack_feeds(ort_engine *self, oxr_arena *arena, const oxr_program *program,
                             const oxr_feeds *feeds, oxr_exchange *exchange) {
  oxr_request *request = &exchange->request;
  OXR_EACH (feed, *feeds) {
    const oxr_value *value = oxr_value_at(program, feed->value);
    bool weight = request->session && feed->tensor == value->constant;
    if (exchange->load_only && !weight) continue;
    oxr_parcel *parcel =
        weight ? OXR_APPEND(arena, request->session->weights) : OXR_APPEND(arena, request->inputs);
    OXR_NEED(parcel);
    parcel->name = value->name;
    oxr_status status = pack(self, arena, feed->tensor, parcel);
    if (status == OXR_NO_RESOURCES)
      exchange->response =
          (oxr_response){.outcome = OXR_SHORT_OF_RESOURCES,
                         .refused_bytes = (int64_t)oxr_tensor_footprint(feed->tensor)};
    OXR_TRY(status);
  }
  return OXR_OK;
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

static oxr_status ask(ort_engine *self, oxr_arena *arena, const oxr_segment *segment,
                      oxr_exchange *exchange, oxr_attempt *attempt, oxr_error *error) {
  oxr_model_proto proto;
  oxr_feeds inputs = {0};
  oxr_request *request = &exchange->request;
  oxr_map *narrowed = exchange->narrowed;
  const oxr_model *model = segment->program->flat->model;
  if (exchange->written)
    proto = *exchange->written;
  else
    OXR_TRY(oxr_segment_model(arena, segment, exchange->use, &proto, &inputs));
  if (narrowed) OXR_TRY(oxr_widen_bfloat16(arena, model, proto.graph, &inputs, narrowed, error));
  if (narrowed && !narrowed->count) return OXR_OK;
  OXR_TRY(oxr_segment_bytes(arena, model, &proto, &request->model, error));
  if (!exchange->load_only)
    OXR_EACH (output, proto.graph->outputs) OXR_PUSH(arena, request->outputs, output->name);
  oxr_status packed = pack_feeds(self, arena, segment->program, &inputs, exchange);
  OXR_TRY(oxr_check_shortage(&exchange->response, self->pool, segment, error));
  OXR_TRY(packed);
  OXR_TRY(oxr_pool_free_list(self->pool, arena, &request->free_list));

  OXR_TRY(converse(self, arena, request, segment, &exchange->response, error));
  const oxr_response response = exchange->response;
  attempt->outcome = (oxr_outcome)response.outcome;
  oxr_error_set(&attempt->cause, "%s", response.text ? response.text : "");
  OXR_NEW(arena, attempt->results, segment->wanted.count);
  for (size_t i = 0; !response.outcome && i < response.outputs.count && i < segment->wanted.count;
       i++) {
    oxr_tensor **result = &attempt->results[i];
    oxr_status status = unpack(self, &response.outputs.items[i], result, error);
    if (status) oxr_tensor_release(*result);
    OXR_TRY(status);
    OXR_TRY(oxr_tensor_keep(arena, *result));
    if (narrowed && (*result)->dtype == OXR_FLOAT32 &&
        oxr_map_get(narrowed, request->outputs.items[i]) >= 0)
      OXR_TRY(oxr_tensor_keep(arena, *result = oxr_tensor_convert(*result, OXR_BFLOAT16)));
    if (oxr_is_sequence(*result) && !(*result)->count)
      (*result)->item_dtype = item_dtype(segment->program, segment->wanted.items[i]);
  }
  return OXR_OK;
}

static oxr_status make_ready(ort_engine *self, oxr_arena *arena, oxr_error *error) {
  const char *version;
  if (self->pool && oxr_pool_is_forked(self->pool)) shut_down(self);
  return self->process.id ? OXR_OK : start(self, arena, &version, error);
}

/* The worker opens mapped files by their paths, so it reads nothing or other bytes if one is moved
 * or replaced meanwhile. The request is then made again, with copies from the mapping. */
oxr_status oxr_ask_worker(oxr_engine *engine, oxr_arena *arena, const oxr_segment *segment,
                          oxr_exchange *exchange, oxr_attempt *attempt, oxr_error *error) {
  ort_engine *self = (ort_engine *)engine;
  const oxr_model *model = segment->program->flat->model;
  const oxr_exchange blank = *exchange;
  const oxr_attempt untried = *attempt;
  for (;;) {
    OXR_TRY(make_ready(self, arena, error));
    size_t files = count_files_on_disk(model, &segment->feeds);
    oxr_status status = ask(self, arena, segment, exchange, attempt, error);
    if (status == OXR_CANCELLED) return status;
    OXR_TRY(oxr_verify_model(model, error));
    if (count_files_on_disk(model, &segment->feeds) >= files) {
      if (exchange->response.outcome == OXR_SHORT_OF_RESOURCES)
        attempt->outcome = OXR_SHORT_OF_RESOURCES;
      return status;
    }
    *exchange = blank;
    *attempt = untried;
    if (blank.request.session) blank.request.session->weights.count = 0;
  }
}

static oxr_status run_once(ort_engine *self, oxr_arena *arena, const oxr_segment *segment,
                           oxr_segment_use use, size_t memory_limit, oxr_map *narrowed,
                           oxr_attempt *attempt, oxr_error *error) {
  oxr_exchange exchange = {use, use == OXR_TO_LOAD, .narrowed = narrowed,
                           .request.memory_limit = (int64_t)memory_limit};
  return oxr_ask_worker(&self->engine, arena, segment, &exchange, attempt, error);
}

static oxr_status run(oxr_engine *engine, oxr_arena *arena, const oxr_segment *segment,
                      oxr_segment_use use, size_t memory_limit, oxr_attempt *attempt,
                      oxr_error *error) {
  ort_engine *self = (ort_engine *)engine;
  OXR_TRY(run_once(self, arena, segment, use, memory_limit, NULL, attempt, error));
  if (attempt->outcome != OXR_REFUSED || use != OXR_TO_RUN) return OXR_OK;
  oxr_attempt retry = {.outcome = OXR_REFUSED};
  OXR_TRY(run_once(self, arena, segment, use, memory_limit, &(oxr_map){0}, &retry, error));
  static const char *widening = "this provider lacks bfloat16 kernels, so those nodes ran in "
                                "float32 and their results were rounded";
  engine->widened |= retry.outcome != OXR_REFUSED;
  engine->remarks = (oxr_names){&widening, engine->widened};
  if (retry.outcome == OXR_REFUSED) {
    oxr_segment sized = *segment;
    sized.sized = true;
    OXR_TRY(run_once(self, arena, &sized, use, memory_limit, NULL, &retry, error));
  }
  if (retry.outcome != OXR_REFUSED) *attempt = retry;
  return OXR_OK;
}

oxr_status oxr_open_ort(oxr_arena *arena, const oxr_options *options, oxr_engine **engine,
                        oxr_error *error) {
  ort_engine *self;
  OXR_NEW(arena, self, 1);
  self->engine.run = run;
  self->options = options;
  OXR_TRY(oxr_find_ort(arena, options, &self->library, error));
  OXR_TRY(oxr_find_worker(arena, &self->worker, error));
  OXR_TRY(oxr_defer(arena, shut_down, self));
  const char *version;
  OXR_TRY(start(self, arena, &version, error));
  OXR_NEED(self->engine.description =
               oxr_format(arena, "ONNX Runtime %s, %s", version, options->provider));
  char *minor;
  self->engine.release = 1000 * strtol(version, &minor, 10);
  if (*minor) self->engine.release += strtol(minor + 1, NULL, 10);
  *engine = &self->engine;
  return OXR_OK;
}
