#include "engine/protocol.h"

#include "engine/frames.h"

extern const oxr_schema oxr_parcel_schema, oxr_session_request_schema, oxr_provider_schema;

/* clang-format off */
OXR_SCHEMA(oxr_parcel_schema, oxr_parcel,
  OXR_ONE(oxr_parcel, name, 1, OXR_TEXT, NULL),
  OXR_ONE(oxr_parcel, file, 2, OXR_TEXT, NULL),
  OXR_ONE(oxr_parcel, dtype, 3, OXR_INT, NULL),
  OXR_ONE(oxr_parcel, offset, 4, OXR_INT, NULL),
  OXR_ONE(oxr_parcel, size, 5, OXR_INT, NULL),
  OXR_MANY(oxr_parcel, dims, 6, OXR_INT, NULL),
  OXR_ONE(oxr_parcel, bytes, 7, OXR_BYTES, NULL),
  OXR_MANY(oxr_parcel, items, 8, OXR_MESSAGE, &oxr_parcel_schema));

OXR_SCHEMA(oxr_session_request_schema, oxr_session_request,
  OXR_ONE(oxr_session_request, level, 1, OXR_INT, NULL),
  OXR_ONE(oxr_session_request, lean, 2, OXR_INT, NULL),
  OXR_ONE(oxr_session_request, log, 5, OXR_INT, NULL),
  OXR_ONE(oxr_session_request, disabled, 6, OXR_TEXT, NULL),
  OXR_ONE(oxr_session_request, graph_path, 7, OXR_TEXT, NULL),
  OXR_ONE(oxr_session_request, profile_prefix, 8, OXR_TEXT, NULL),
  OXR_MANY(oxr_session_request, weights, 9, OXR_MESSAGE, &oxr_parcel_schema),
  OXR_ONE(oxr_session_request, weights_root, 10, OXR_TEXT, NULL));

OXR_SCHEMA(oxr_provider_schema, oxr_provider,
  OXR_ONE(oxr_provider, name, 1, OXR_TEXT, NULL),
  OXR_ONE(oxr_provider, device, 2, OXR_TEXT, NULL),
  OXR_MANY(oxr_provider, keys, 3, OXR_TEXT, NULL),
  OXR_MANY(oxr_provider, values, 4, OXR_TEXT, NULL),
  OXR_ONE(oxr_provider, plugin, 5, OXR_TEXT, NULL),
  OXR_ONE(oxr_provider, full_name, 6, OXR_TEXT, NULL),
  OXR_ONE(oxr_provider, is_plugin, 7, OXR_INT, NULL));

OXR_SCHEMA(oxr_session_setup_schema, oxr_session_setup,
  OXR_MANY(oxr_session_setup, providers, 1, OXR_MESSAGE, &oxr_provider_schema),
  OXR_MANY(oxr_session_setup, plugins, 2, OXR_TEXT, NULL),
  OXR_MANY(oxr_session_setup, preloads, 3, OXR_TEXT, NULL),
  OXR_MANY(oxr_session_setup, keys, 4, OXR_TEXT, NULL),
  OXR_MANY(oxr_session_setup, values, 5, OXR_TEXT, NULL),
  OXR_ONE(oxr_session_setup, forbids_tf32, 6, OXR_INT, NULL));

OXR_SCHEMA(oxr_request_schema, oxr_request,
  OXR_ONE(oxr_request, version, 1, OXR_TEXT, NULL),
  OXR_ONE(oxr_request, library, 2, OXR_TEXT, NULL),
  OXR_ONE(oxr_request, setup, 3, OXR_MESSAGE, &oxr_session_setup_schema),
  OXR_ONE(oxr_request, threads, 4, OXR_INT, NULL),
  OXR_MANY(oxr_request, custom_ops, 5, OXR_TEXT, NULL),
  OXR_ONE(oxr_request, model, 6, OXR_BYTES, NULL),
  OXR_ONE(oxr_request, free_list, 7, OXR_BYTES, NULL),
  OXR_MANY(oxr_request, inputs, 8, OXR_MESSAGE, &oxr_parcel_schema),
  OXR_MANY(oxr_request, outputs, 9, OXR_TEXT, NULL),
  OXR_ONE(oxr_request, memory_limit, 10, OXR_INT, NULL),
  OXR_ONE(oxr_request, session, 11, OXR_MESSAGE, &oxr_session_request_schema),
  OXR_ONE(oxr_request, warmup, 12, OXR_INT, NULL),
  OXR_ONE(oxr_request, repeat, 13, OXR_INT, NULL),
  OXR_ONE(oxr_request, session_id, 14, OXR_INT, NULL),
  OXR_MANY(oxr_request, released, 15, OXR_INT, NULL),
  OXR_ONE(oxr_request, model_path, 16, OXR_TEXT, NULL));

OXR_SCHEMA(oxr_response_schema, oxr_response,
  OXR_ONE(oxr_response, outcome, 1, OXR_INT, NULL),
  OXR_ONE(oxr_response, exits, 2, OXR_INT, NULL),
  OXR_ONE(oxr_response, text, 3, OXR_TEXT, NULL),
  OXR_MANY(oxr_response, outputs, 4, OXR_MESSAGE, &oxr_parcel_schema),
  OXR_ONE(oxr_response, load_nanoseconds, 5, OXR_INT, NULL),
  OXR_MANY(oxr_response, nanoseconds, 6, OXR_INT, NULL),
  OXR_ONE(oxr_response, log, 7, OXR_TEXT, NULL),
  OXR_ONE(oxr_response, profile_path, 8, OXR_TEXT, NULL),
  OXR_ONE(oxr_response, refused_bytes, 9, OXR_INT, NULL),
  OXR_ONE(oxr_response, machine_lacks, 10, OXR_TEXT, NULL),
  OXR_ONE(oxr_response, placements, 11, OXR_TEXT, NULL),
  OXR_MANY(oxr_response, providers, 12, OXR_MESSAGE, &oxr_provider_schema));
/* clang-format on */

oxr_status oxr_send(oxr_arena *arena, oxr_os_handle channel, const oxr_schema *schema,
                    const void *message) {
  oxr_span bytes;
  OXR_TRY(oxr_message_bytes(&(oxr_encoding){.arena = arena}, schema, message, &bytes));
  return oxr_send_frame(channel, bytes);
}

oxr_status oxr_receive(oxr_arena *arena, oxr_os_handle channel, const oxr_schema *schema,
                       void *message) {
  oxr_storage *bytes;
  oxr_error ignored;
  OXR_TRY(oxr_receive_frame(arena, channel, OXR_LONGEST_FRAME, &bytes));
  oxr_status status = oxr_message_read(arena, schema, oxr_storage_span(bytes), message, &ignored);
  return oxr_is_refusal(status) ? OXR_INVALID : status;
}
