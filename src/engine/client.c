#include "engine/client.h"

#include "base/paths.h"
#include "engine/attempt.h"
#include "engine/shortage.h"
#include "engine/watch.h"
#include "os/channel.h"

#include <stdio.h>

void oxr_client_stop(void *client) {
  oxr_client *self = client;
  oxr_os_stop_child(&self->process, false);
  oxr_pool_close(self->pool);
  self->pool = NULL;
}

static oxr_status await_response(const oxr_client *self, const oxr_request *request,
                                 const oxr_segment *segment, oxr_error *error) {
  oxr_watch watch = oxr_start_watch(self->options, request->outputs.count ? segment : NULL,
                                    OXR_MAX(request->warmup + request->repeat, 1));
  while (!oxr_os_wait_to_receive(self->process.channel, OXR_HEARTBEAT_MILLISECONDS))
    OXR_TRY(oxr_heartbeat(&watch, error));
  return OXR_OK;
}

static bool has_providers(const oxr_response *response, const oxr_session_setup *setup) {
  OXR_EACH (provider, response->providers)
    if (!provider->name || !provider->full_name || provider->keys.count != provider->values.count)
      return false;
  return response->providers.count == setup->providers.count;
}

static bool has_times(const oxr_response *response, const oxr_request *request) {
  OXR_EACH (time, response->nanoseconds)
    if (*time < 0) return false;
  return response->nanoseconds.count == (request->outputs.count ? (size_t)request->repeat : 0);
}

/* The worker names the file that is then read. Only its name counts, as the runtime spells the
 * folder in its own way. */
static bool has_own_profile(const oxr_response *response, const oxr_request *request) {
  const char *prefix = request->session ? request->session->profile_prefix : NULL;
  if (!prefix || !response->profile_path) return !prefix && !response->profile_path;
  const char *start = oxr_file_name(prefix);
  return strncmp(oxr_file_name(response->profile_path), start, strlen(start)) == 0;
}

/* A kernel may have written anywhere in the worker's memory, so nothing in a response is taken on
 * trust. oxr_unpack checks the tensors. */
static bool fits_request(const oxr_response *response, const oxr_request *request) {
  if (response->outcome < OXR_RAN || response->outcome > OXR_SHORT_OF_RESOURCES ||
      (response->outcome == OXR_OVER_BUDGET && !request->memory_limit) ||
      response->load_nanoseconds < 0 || response->refused_bytes < 0)
    return false;
  if (response->outcome && request->setup && oxr_blank(response->text)) return false;
  if (response->outcome)
    return !response->outputs.count && !response->nanoseconds.count && !response->profile_path;
  if (response->exits || response->machine_lacks) return false;
  if (request->setup) return has_providers(response, request->setup);
  return response->outputs.count == request->outputs.count && has_times(response, request) &&
         has_own_profile(response, request);
}

void oxr_client_reject(oxr_client *self, oxr_response *response) {
  oxr_os_stop_child(&self->process, false);
  *response = (oxr_response){.outcome = OXR_CRASHED, .text = OXR_DAMAGED_ANSWER};
}

oxr_status oxr_client_ask(oxr_client *self, oxr_arena *arena, const oxr_request *request,
                          const oxr_segment *segment, oxr_response *response, oxr_error *error) {
  oxr_os_handle socket = self->process.channel;
  *response = (oxr_response){0};
  oxr_status status = oxr_send(arena, socket, &oxr_request_schema, request);
  if (!status) status = await_response(self, request, segment, error);
  if (!status) status = oxr_receive(arena, socket, &oxr_response_schema, response);
  if (status == OXR_INVALID || (!status && !fits_request(response, request))) {
    oxr_client_reject(self, response);
    return OXR_OK;
  }
  if (!response->text) response->text = "";
  if (status || response->exits) {
    oxr_os_ending ending = oxr_os_stop_child(&self->process, status == OXR_IO);
    OXR_TRY(status == OXR_IO ? oxr_explain_ending(arena, ending, segment, response, error)
                             : status);
  }
  return oxr_check_shortage(response, self->pool, segment, error);
}

oxr_status oxr_client_start(oxr_client *self, oxr_arena *arena, oxr_error *error) {
  if (self->pool && oxr_pool_is_forked(self->pool)) oxr_client_stop(self);
  if (self->process.id) return OXR_OK;
  if (!self->pool) OXR_TRY(oxr_pool_open(&self->pool, error));
  OXR_TRY(oxr_start_worker(&self->process, self->worker, self->pool, error));
  self->generation++;
  const oxr_options *options = self->options;
  oxr_request request = {.version = oxr_version(),
                         .library = self->library,
                         .setup = &self->setup,
                         .threads = options->threads,
                         .custom_ops = options->custom_ops};
  oxr_response response;
  oxr_status status = oxr_client_ask(self, arena, &request, NULL, &response, error);
  if (status || response.outcome) oxr_os_stop_child(&self->process, false);
  OXR_TRY(status);
  const char *text = response.text;
  if (response.outcome == OXR_CRASHED)
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "%s: the runtime crashed as it started (%s); check --provider and --custom-ops",
                    self->library, text);
  if (response.outcome) return OXR_FAIL(error, OXR_UNAVAILABLE, "%s", text);
  self->started = response.providers;
  (void)snprintf(self->version, sizeof self->version, "%s", text);
  return OXR_OK;
}
