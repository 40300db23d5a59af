/* The child process that turns pictures, sound, text and tables into tensors. It is
 * python/onnxray/_decode/, which also describes the messages. */
#pragma once

#include "data/listing.h"
#include "data/sample.h"
#include "engine/engine.h"
#include "os/child.h"

/* What the files are decoded for. */
typedef struct oxr_decoding {
  const oxr_job_context *job;
  const oxr_program *program, *other; /* `other` gets the same inputs, and may be NULL */
  bool of_outputs;
  const char *name; /* of the one input or output that they are for, or NULL */
  oxr_names taken;  /* the inputs that something else gives */
  OXR_VECTOR(oxr_named_tensor) constants; /* those of them that go with every sample */
} oxr_decoding;

typedef struct oxr_decoder {
  const oxr_job_context *job;
  oxr_os_child process;
  const char *python;
} oxr_decoder;

/* Starts on those of `files` that need it. The process ends when `arena` is freed. */
OXR_RESULT oxr_start_decoder(oxr_arena *arena, const oxr_decoding *decoding,
                             const oxr_data_paths *files, oxr_decoder **decoder);

/* Fills in the next sample of the current file, which is called `name` and `path`. At its end,
 * `*found` is cleared, and the next call starts the next file. `notes` get what was done. */
OXR_RESULT oxr_decode_sample(oxr_decoder *decoder, const char *name, const char *path,
                             oxr_data_sample *sample, oxr_names *notes, bool *found);
