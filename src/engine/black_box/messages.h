/* What the library and the worker of a black-box engine say to each other. A message is its length
 * and then fields of text, each ended by a zero byte, so that a worker needs no protobuf.
 *
 * The first request has OXR_START_FIELDS and then the user's KEY=VALUE settings. Each later one
 * names a folder. The worker compiles the model unless it holds one for that folder, runs it on
 * inputs.npz there, and writes outputs.npz. It drops the models whose folders are gone. */
#pragma once

#include "base/text.h"
#include "os/file.h"

/* The engine is the path of its library, or the name or path of its adapter. */
enum { OXR_START_ENGINE, OXR_START_THREADS, OXR_START_FIELDS };
/* The precision is "exact" or "default". With no runs, the model is only compiled. */
enum { OXR_RUN_FOLDER, OXR_RUN_MODEL, OXR_RUN_PRECISION, OXR_RUN_COUNT, OXR_RUN_FIELDS };

/* The outcome is "ran", "refused" or "failed". The text is the cause, or after the start the
 * engine's name and version. */
enum { OXR_ANSWER_OUTCOME, OXR_ANSWER_TEXT, OXR_ANSWER_FIELDS };
/* After the start follow the setting that ends a default of lower precision, or nothing, and the
 * Python function `run(optimized)` of a reproducer. After a run follow the seconds of each. */
enum { OXR_ANSWER_EXACT_SETTING = OXR_ANSWER_FIELDS, OXR_ANSWER_SCRIPT, OXR_STARTED_FIELDS };

/* Both give OXR_IO, with no message, if the other side is gone. Receiving gives OXR_INVALID, with
 * no message, for an impossible length. */
OXR_RESULT oxr_send_fields(oxr_arena *arena, oxr_os_handle channel, const oxr_names *fields);
OXR_RESULT oxr_receive_fields(oxr_arena *arena, oxr_os_handle channel, oxr_names *fields);
