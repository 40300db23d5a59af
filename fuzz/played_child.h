/* Stands in for every child process. Nothing is started, and the library receives given bytes. */
#pragma once

#include "base/arena.h"

typedef struct fuzz_piece {
  oxr_span bytes;
  bool is_message; /* its true length is sent before it; otherwise it is the child's last word */
} fuzz_piece;

/* Has each child from now on send the first piece, and then those that no child has sent yet. After
 * the last it dies, or if it `repeats`, goes on with the second. */
void fuzz_play_child(const fuzz_piece *pieces, size_t count, bool repeats);
