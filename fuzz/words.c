/* The target for short texts: command lines, the values of options, arithmetic in the name of a
 * dimension, and ONNX Runtime's log. The input is words, each ended by a zero byte. */
#include "data/generate.h"
#include "data/literal.h"
#include "engine/onnxruntime/adapter.h"
#include "jobs/edit/declaration.h"
#include "promises.h"
#include "targets.h"

#include <onnxray_commands.h>

enum { MOST_WORDS = 32 };

static int64_t size_of_symbol(void *unused, const char *name, size_t length) {
  (void)unused;
  return *name == 'z' ? 0 : *name == 'u' ? -1 : (int64_t)length;
}

static void read_word(oxr_arena *arena, const char *word, fuzz_trace *trace) {
  int64_t size = oxr_evaluate_dim(word, size_of_symbol, NULL);
  fuzz_insist(size >= -1 && size <= INT32_MAX, "a dimension is a size, or -1");
  for (int of_strings = 0; of_strings < 2; of_strings++) {
    const oxr_tensor *tensor;
    if (fuzz_succeeds(oxr_read_literal(arena, word, of_strings, &tensor), trace) && tensor)
      fuzz_insist(oxr_max_diff(tensor, tensor).absolute == 0, "a tensor equals itself");
  }
  const oxr_type *type = NULL;
  fuzz_succeeds(oxr_given_type(arena, &(oxr_names){&word, 1}, "x", &type, &fuzz_error), trace);
  fuzz_succeeds(oxr_ort_read_passes(&(oxr_compiled){.arena = arena}, word), trace);
}

/* Of the options that are read only once a job has started, these need no file. */
static void read_later_options(oxr_arena *arena, const oxr_options *options, fuzz_trace *trace) {
  oxr_options own = *options;
  own.provider_libraries = (oxr_names){0};
  oxr_ort_engine engine = {.client = {&own, .library = "runtime"}, .arena = arena};
  fuzz_succeeds(oxr_ort_read_setup(&engine, &fuzz_error), trace);
}

static void read_line(oxr_arena *arena, const char *const *words, fuzz_trace *trace) {
  oxr_command_line line;
  fuzz_job job;
  bool is_read = fuzz_succeeds(oxr_read_command_line(words, &line, &fuzz_error), trace);
  if (fuzz_start_job(&job, trace) && is_read && line.flags) {
    OXR_EACH_FLAG (flag, &line)
      if (flag->option->reader == OXR_READ_BY_JOB) fuzz_set(&job, flag->option->name, flag->value);
    read_later_options(arena, job.options, trace);
  }
  fuzz_end_job(&job);
  oxr_command_line_free(&line);
}

void fuzz_text(oxr_span input, fuzz_trace *trace) {
  oxr_arena arena = {0};
  const char *words[MOST_WORDS + 1] = {0};
  for (size_t at = 0, count = 0; at < input.size && count < MOST_WORDS; count++) {
    const uint8_t *start = input.data + at, *end = memchr(start, 0, input.size - at);
    size_t length = end ? (size_t)(end - start) : input.size - at;
    words[count] = oxr_copy_text(&arena, start, length);
    if (!fuzz_succeeds(words[count] ? OXR_OK : OXR_NO_MEMORY, trace)) break;
    read_word(&arena, words[count], trace);
    at += length + 1;
  }
  if (words[0]) read_line(&arena, words, trace);
  oxr_arena_free(&arena);
}
