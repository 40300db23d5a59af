/* Reading the profile that ONNX Runtime writes: a JSON array of events. It is read one event at a
 * time, as a tree of the whole would be ten times the size of the file. */
#include "base/sort.h"
#include "format/json.h"
#include "jobs/profile/timing.h"

#include <math.h>

static const char KERNEL_SUFFIX[] = "_kernel_time";
/* No time in microseconds is near this, and sums of such numbers stay finite. */
static const double LARGEST_TIME = 1e19;

typedef struct reader {
  oxr_timing *timing;
  oxr_map by_key;
  oxr_ids open; /* events of this run that no other is known to contain */
  size_t run_start;
} reader;

void oxr_sort_numbers(oxr_numbers *numbers) { oxr_sort_doubles(numbers->items, numbers->count); }

double oxr_quantile(const oxr_numbers *sorted, double share) {
  if (!sorted->count) return NAN;
  double place = share * (double)(sorted->count - 1), low = sorted->items[(size_t)place];
  return low + (sorted->items[(size_t)ceil(place)] - low) * (place - floor(place));
}

static const char *text_of(const oxr_json *object, const char *key) {
  const oxr_json *member = object ? oxr_json_member(object, key) : NULL;
  return member && member->text ? member->text : "";
}

/* Reads a number, which the runtime may write as a string. Returns -1 if it is missing or
 * negative. */
static double number_of(const oxr_json *object, const char *key) {
  double number;
  return oxr_read_number(text_of(object, key), &number) && number >= 0 && number < LARGEST_TIME / 4
             ? number
             : -1;
}

static int bits_of(const char *type) {
  for (int dtype = 1; dtype < OXR_DTYPE_COUNT; dtype++)
    if (oxr_equal_any_case(type, oxr_proto_type_name(dtype))) return oxr_dtype_of(dtype)->bits;
  return 8;
}

/* Reads operand sizes from a list such as [{"float": [1, 3]}, ...]. */
static oxr_status read_sizes(oxr_arena *arena, const oxr_json *list, oxr_operand_sizes *sizes) {
  for (size_t i = 0; list && i < list->children.count; i++) {
    const oxr_json *entry = &list->children.items[i], *dims = entry->children.items;
    if (!entry->children.count || !dims->key) continue;
    oxr_operand_size size = {.count = 1};
    int64_t *lengths;
    OXR_NEW(arena, lengths, dims->children.count);
    OXR_EACH (dim, dims->children) {
      int64_t *length = &lengths[size.shape.rank++];
      size.count *= oxr_json_count(dim, length) ? (double)*length : NAN;
    }
    size.shape.dims = lengths;
    size.bytes = size.count * bits_of(dims->key) / 8;
    OXR_PUSH(arena, *sizes, size);
  }
  return OXR_OK;
}

static oxr_status find_kernel(reader *self, oxr_arena *scratch, const oxr_json *event, int *id) {
  oxr_timing *timing = self->timing;
  oxr_arena *arena = timing->arena;
  const oxr_json *args = oxr_json_member(event, "args");
  const char *name = text_of(event, "name"),
             *key = oxr_format(scratch, "%s %s %s", text_of(args, "node_index"),
                               text_of(args, "op_name"), name);
  OXR_NEED(key);
  if ((*id = oxr_map_get(&self->by_key, key)) >= 0) return OXR_OK;
  oxr_kernel_time kernel = {oxr_copy_text(arena, name, strlen(name) - strlen(KERNEL_SUFFIX)),
                            oxr_format(arena, "%s", text_of(args, "op_name")),
                            oxr_format(arena, "%s", text_of(args, "provider")),
                            (int64_t)number_of(args, "node_index"),
                            .site = -1,
                            .near = -1,
                            .part_of = -1};
  OXR_NEED(kernel.name && kernel.op_type && kernel.provider &&
           (key = oxr_format(arena, "%s", key)));
  if (args) {
    OXR_TRY(read_sizes(arena, oxr_json_member(args, "input_type_shape"), &kernel.inputs));
    OXR_TRY(read_sizes(arena, oxr_json_member(args, "output_type_shape"), &kernel.outputs));
  }
  *id = (int)timing->kernels.count;
  OXR_PUSH(arena, timing->kernels, kernel);
  return oxr_map_put(arena, &self->by_key, key, *id);
}

static oxr_status end_run(reader *self, double seconds) {
  oxr_timing *timing = self->timing;
  oxr_recorded_run run = {self->run_start, timing->events.count, seconds};
  for (size_t i = run.first; i < run.end; i++)
    run.kernel_seconds += timing->events.items[i].own * 1e-6;
  self->run_start = run.end;
  self->open.count = 0;
  if (run.end > run.first) OXR_PUSH(timing->arena, timing->runs, run);
  return OXR_OK;
}

static oxr_status take_event(reader *self, oxr_arena *scratch, const oxr_json *json) {
  oxr_timing *timing = self->timing;
  const char *name = text_of(json, "name");
  oxr_event event = {.thread = (int64_t)number_of(json, "tid"),
                     .start = number_of(json, "ts"),
                     .duration = number_of(json, "dur")};
  if (event.duration < 0) return OXR_OK;
  if (oxr_equal(name, "model_run")) return end_run(self, event.duration * 1e-6);
  if (oxr_equal(text_of(json, "cat"), "Session") && oxr_mentions(name, "loading initialization"))
    timing->load_seconds = fmax(timing->load_seconds, 0) + event.duration * 1e-6;
  if (!oxr_equal(text_of(json, "cat"), "Node") || !oxr_ends_with(name, KERNEL_SUFFIX))
    return OXR_OK;
  OXR_TRY(find_kernel(self, scratch, json, &event.kernel));
  /* An event is written as it ends, so those of a subgraph come just before their node's. */
  event.own = event.duration;
  for (; self->open.count && event.start >= 0; self->open.count--) {
    const oxr_event *inner = &timing->events.items[self->open.items[self->open.count - 1]];
    if (inner->start < event.start || inner->thread != event.thread) break;
    event.own = fmax(event.own - inner->duration, 0);
  }
  OXR_PUSH(timing->arena, self->open, (int)timing->events.count);
  OXR_PUSH(timing->arena, timing->events, event);
  return OXR_OK;
}

/* Returns the length of the object that starts the text, or 0 if it does not end. */
static size_t object_length(const uint8_t *text, size_t size) {
  size_t depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < size; i++) {
    if (quoted && text[i] == '\\')
      i++;
    else if (text[i] == '"')
      quoted = !quoted;
    else if (!quoted && text[i] == '{')
      depth++;
    else if (!quoted && text[i] == '}' && !--depth)
      return i + 1;
  }
  return 0;
}

static size_t skip(oxr_span json, size_t at, const char *characters) {
  while (at < json.size && json.data[at] && strchr(characters, json.data[at])) at++;
  return at;
}

static oxr_status read_events(reader *self, oxr_span json, oxr_error *error) {
  size_t at = skip(json, 0, " \t\r\n");
  if (at == json.size || json.data[at] != '[')
    return OXR_FAIL(
        error, OXR_INVALID,
        "this is not a profile of ONNX Runtime; name the file that end_profiling() gives");
  for (at++; (at = skip(json, at, " \t\r\n,")) == json.size || json.data[at] != ']';) {
    size_t length =
        at < json.size && json.data[at] == '{' ? object_length(json.data + at, json.size - at) : 0;
    oxr_arena scratch = {0};
    oxr_json event;
    oxr_status status =
        length ? oxr_json_read(&scratch, (oxr_span){json.data + at, length}, &event, error)
               : OXR_INVALID;
    if (!status) status = take_event(self, &scratch, &event);
    oxr_arena_free(&scratch);
    if (oxr_is_refusal(status))
      return OXR_FAIL(error, OXR_INVALID,
                      "the profile is truncated or damaged at byte %zu; record it again", at);
    OXR_TRY(status);
    at += length;
  }
  /* Events after the last whole run are of one that failed or was cut off. */
  return self->timing->runs.count ? OXR_OK : end_run(self, NAN);
}

/* Takes each kernel's median over the runs, so that a moment of load on the machine changes
 * nothing. */
static oxr_status take_medians(oxr_timing *timing) {
  oxr_numbers *times, totals = {0};
  size_t *last_run, runs = timing->runs.count;
  OXR_NEW(timing->arena, times, timing->kernels.count);
  OXR_NEW(timing->arena, last_run, timing->kernels.count);
  for (size_t run = 0; run < runs; run++) {
    OXR_PUSH(timing->arena, totals, timing->runs.items[run].kernel_seconds);
    for (size_t i = timing->runs.items[run].first; i < timing->runs.items[run].end; i++) {
      const oxr_event *event = &timing->events.items[i];
      oxr_numbers *own = &times[event->kernel];
      if (last_run[event->kernel] != run + 1) OXR_PUSH(timing->arena, *own, 0);
      last_run[event->kernel] = run + 1;
      own->items[own->count - 1] += event->own * 1e-6;
      timing->kernels.items[event->kernel].calls++;
    }
  }
  for (size_t i = 0; i < timing->kernels.count; i++) {
    oxr_kernel_time *kernel = &timing->kernels.items[i];
    oxr_sort_numbers(&times[i]);
    /* A kernel in a branch counts as often as that was taken. */
    kernel->seconds =
        times[i].count ? oxr_quantile(&times[i], 0.5) * (double)times[i].count / (double)runs : 0;
    kernel->calls /= (double)runs;
  }
  oxr_sort_numbers(&totals);
  while (timing->runs.items[timing->typical_run].kernel_seconds != totals.items[(runs - 1) / 2])
    timing->typical_run++;
  return OXR_OK;
}

oxr_status oxr_read_recording(oxr_timing *timing, oxr_span json, int64_t warmup, oxr_error *error) {
  OXR_TRY(read_events(&(reader){timing}, json, error));
  size_t runs = timing->runs.count;
  timing->warmup = warmup < 0 ? runs > 1 : (size_t)warmup;
  if (!runs)
    return OXR_FAIL(error, OXR_INVALID,
                    "no kernel ran in this profile; run the session before end_profiling()");
  if (timing->warmup >= runs)
    return OXR_FAIL(error, OXR_INVALID, "it has %zu run%s, so none is left after the warm-up", runs,
                    oxr_plural(runs));
  timing->runs.items += timing->warmup;
  timing->runs.count -= timing->warmup;
  return take_medians(timing);
}
