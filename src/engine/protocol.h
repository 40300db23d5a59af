/* What the library and its worker say to each other: one request, then one response, each a length
 * and a protobuf message. The first request loads the runtime. */
#pragma once

#include "format/protobuf.h"
#include "os/file.h"

/* The worker's exit status when it crashed because an allocation had failed. */
enum { OXR_WORKER_OUT_OF_MEMORY = 75 };

/* Tensors of up to this size travel in the message, and do not fragment the pool. */
enum { OXR_SMALL_PARCEL = 4096 };

/* A tensor, in `bytes`, at `offset` of `file`, or at `offset` of the pool; or a sequence. A
 * tensor with an item is a map, and the item is its keys. */
typedef struct oxr_parcel {
  oxr_message message;
  const char *name, *file;
  int64_t dtype, offset, size;
  oxr_integers dims;
  oxr_span bytes;
  OXR_VECTOR(struct oxr_parcel) items;
} oxr_parcel;
typedef OXR_VECTOR(oxr_parcel) oxr_parcels;

/* How to make a session, if not as for one run of an analysis: see oxr_engine_settings. */
typedef struct oxr_session_request {
  oxr_message message;
  int64_t level, lean, log;
  const char *disabled; /* separated by semicolons */
  const char *graph_path, *profile_prefix;
  const char *weights_root; /* from which the model names the files of its weights, or NULL */
  oxr_parcels weights;      /* of the initializers that the model marks as external */
} oxr_session_request;

/* One of ONNX Runtime's execution providers. */
typedef struct oxr_provider {
  oxr_message message;
  const char *name;       /* as the user wrote it */
  const char *device;     /* its index, or NULL */
  oxr_names keys, values; /* of its options */
  const char *plugin; /* an installed plugin's library, in case the runtime lacks the provider */
  /* The worker's answer: */
  const char *full_name; /* "CUDAExecutionProvider" */
  int64_t is_plugin;
} oxr_provider;
typedef OXR_VECTOR(oxr_provider) oxr_providers;

/* What all sessions of a worker share. */
typedef struct oxr_session_setup {
  oxr_message message;
  oxr_providers providers; /* in order, and without the CPU's, which is always the last */
  oxr_names plugins;       /* libraries of providers that the user named */
  oxr_names preloads;      /* libraries that providers may need, in the order of loading */
  oxr_names keys, values;  /* of the configuration entries */
  int64_t forbids_tf32;    /* in the whole process */
} oxr_session_setup;

typedef struct oxr_request {
  oxr_message message;
  /* The first request: */
  const char *version, *library;
  oxr_session_setup *setup;
  int64_t threads;
  oxr_names custom_ops;
  /* Later ones. With no outputs the model is only loaded, and with no model a held one runs. */
  oxr_span model, free_list;
  oxr_parcels inputs;
  oxr_names outputs;
  int64_t memory_limit, warmup, repeat;
  int64_t session_id;    /* under which to hold the session, or 0 to drop it afterwards */
  oxr_integers released; /* held sessions to drop first */
  oxr_session_request *session;
  const char *model_path; /* beside which the files of its EPContext nodes are, or NULL */
} oxr_request;

typedef struct oxr_response {
  oxr_message message;
  int64_t outcome;  /* an oxr_outcome */
  int64_t exits;    /* the worker cannot go on */
  const char *text; /* the cause, or the runtime's version */
  oxr_parcels outputs;
  int64_t load_nanoseconds; /* 0 if the model did not load */
  oxr_integers nanoseconds;
  const char *log, *profile_path;
  const char *placements;    /* the log's lines on where nodes run, if there are providers */
  oxr_providers providers;   /* those of the first request */
  const char *machine_lacks; /* what is not installed, if that is the cause */
  int64_t refused_bytes;     /* of the allocation for which the pool had no room */
} oxr_response;

extern const oxr_schema oxr_request_schema, oxr_response_schema, oxr_session_setup_schema;

/* Both give OXR_IO, with no message, if the other side is gone. Receiving gives OXR_INVALID, with
 * no message, for bytes that are no such message. */
OXR_RESULT oxr_send(oxr_arena *arena, oxr_os_handle channel, const oxr_schema *schema,
                    const void *message);
OXR_RESULT oxr_receive(oxr_arena *arena, oxr_os_handle channel, const oxr_schema *schema,
                       void *message);
