/* The samples of one input, or of several that come in the same files. A data set takes one sample
 * from each of its streams at a time. */
#pragma once

#include "data/decoder.h"
#include "findings/report.h"

typedef struct oxr_stream {
  oxr_arena *arena;
  oxr_report *report; /* which is told what was done and left out */
  oxr_decoding decoding;
  const char *key;    /* equal for sources that give the same inputs */
  const char *source; /* the first, for messages */
  bool is_collection;

  /* It reads one of these three. */
  oxr_data_paths files;
  OXR_VECTOR(const oxr_tensor_set *) sets;
  const oxr_data_options *caller;

  size_t next;          /* file or set */
  size_t folder_length; /* of what all the files' paths start with */
  oxr_decoder *decoder;
  oxr_data_sample *table; /* whose rows are being taken, or NULL */
  oxr_row_cursor rows;
  oxr_names strays;
} oxr_stream;
typedef OXR_VECTOR(oxr_stream *) oxr_streams;

/* Appends a stream for each group of sources that give the same inputs or outputs. */
OXR_RESULT oxr_open_streams(oxr_arena *arena, const oxr_decoding *decoding,
                            const oxr_tensor_set *const *sets, size_t set_count, oxr_report *report,
                            oxr_streams *streams);

/* Gets the next sample, which the caller frees, also after a failure; NULL after the last. */
OXR_RESULT oxr_read_stream(oxr_stream *stream, oxr_data_sample **sample);

/* Takes `table`, which the stream gave last, and has the stream give its rows next. */
OXR_RESULT oxr_split_table(oxr_stream *stream, oxr_data_sample *table);
