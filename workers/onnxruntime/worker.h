/* onnxray-worker: the process in which ONNX Runtime runs, so that its crashes are not the caller's.
 */
#pragma once

#include "base/text.h"
#include "engine/extents.h"
#include "engine/onnxruntime/provider.h"
#include "engine/protocol.h"
#include "ort_api.h"

/* The runtime, once oxr_load_runtime has succeeded. A process has one. */
typedef struct oxr_ort {
  ort_api api;
  void *environment, *session_options, *run_options, *memory_info;
  ort_allocator *heap;
  int timed_threads; /* 0 for the runtime's own default */
  /* What all sessions share, in an arena that is never freed. */
  oxr_arena arena;
  oxr_session_setup setup;
  oxr_names custom_ops;
} oxr_ort;
extern oxr_ort oxr_runtime;

/* Sets the error to the runtime's message, as one line without source locations. */
void oxr_ort_explain(const char *text, oxr_error *error);
/* Converts the runtime's status to ours, with such a message. */
OXR_RESULT oxr_ort_check(ort_status *status, oxr_error *error);
/* Spells a path as the runtime takes it. */
OXR_RESULT oxr_ort_path(oxr_arena *arena, const char *path, const ort_path **spelled);
#define ORT_TRY(call) OXR_TRY(oxr_ort_check(oxr_runtime.api.call, error))
/* Returns what such a message says is not installed on this machine, or NULL. */
const char *oxr_machine_lacks(const char *message);

OXR_RESULT oxr_load_runtime(const oxr_request *request, oxr_response *response, oxr_error *error);

/* Sets up the process for its providers, before the runtime is loaded. */
void oxr_prepare_providers(void);
/* Registers plugins, and fills in the worker's answer for each provider of the setup. */
OXR_RESULT oxr_find_providers(oxr_error *error);
OXR_RESULT oxr_append_providers(oxr_arena *arena, void *options, bool exact, oxr_error *error);

/* Makes session options with the providers, the entries and the custom operators. `exact` keeps a
 * GPU from using TF32. */
OXR_RESULT oxr_new_session_options(oxr_arena *arena, bool exact, void **options, oxr_error *error);
/* Makes the options for one run of an analysis. */
OXR_RESULT oxr_analysis_options(oxr_arena *arena, void **options, oxr_error *error);
/* Makes sessions keep no memory between runs, and allocate from the pool if `pooled`. Without
 * `prepack` they copy no weights. */
OXR_RESULT oxr_spare_memory(void *options, bool pooled, bool prepack, oxr_error *error);

/* Loads the request's model, and runs it if outputs are asked for. */
OXR_RESULT oxr_serve_model(oxr_arena *arena, const oxr_request *request, oxr_response *response,
                           oxr_error *error);

typedef struct oxr_log {
  oxr_text messages;   /* all but the verbose ones */
  oxr_text placements; /* those that say where nodes run */
} oxr_log;
/* Sends the runtime's log to `log`, or discards it for NULL. */
void oxr_collect_log(oxr_log *log);
/* The logging callback that the runtime is given. */
void oxr_hear_log(void *context, int severity, const char *category, const char *logger,
                  const char *place, const char *message);

/* Opens the runtime's allocator, over the ranges of the pool that the request lends. */
OXR_RESULT oxr_allocator_open(ort_allocator **allocator, oxr_error *error);
void oxr_allocator_begin(const oxr_request *request);
/* Whether the request passed its memory limit, which also stops the run. */
bool oxr_allocator_passed_limit(void);
/* A range of the pool that the library has filled; NULL if the system lacks memory. */
uint8_t *oxr_allocator_range(uint64_t offset, size_t size);
/* Returns the offset of `data` in the pool, as a range that no other result shares. */
uint64_t oxr_allocator_hand_over(const void *data, size_t size);

/* These convert between parcels and the runtime's values, which `arena` releases. With `aligned`,
 * data that does not start at a cache line is copied. */
OXR_RESULT oxr_value_from_parcel(oxr_arena *arena, const oxr_parcel *parcel, bool aligned,
                                 ort_value **value, oxr_error *error);
OXR_RESULT oxr_parcel_from_value(oxr_arena *arena, ort_value *value, oxr_parcel *parcel,
                                 oxr_error *error);
