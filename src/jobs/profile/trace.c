/* Writes one run as a timeline for Perfetto: each kernel under the name of the user's node, inside
 * a slice for each of its modules. */
#include "base/output.h"
#include "base/sort.h"
#include "jobs/profile/timing.h"

#include <inttypes.h>
#include <math.h>

/* Perfetto takes thread 0 for the process's own number, which is 1. */
enum { FORMAT_VERSION = 1, MODULE_TRACK = 1, DEEPEST_MODULE = 16 };

typedef struct module_slice {
  const char *name;
  size_t length; /* of the prefix that is meant */
  double start, end;
} module_slice;

typedef struct tracer {
  oxr_text text;
  double origin, last_end;
  /* Outer ones first: of two slices with the same times, a viewer nests the later in the earlier.
   */
  OXR_VECTOR(module_slice) modules;
  size_t depth, open[DEEPEST_MODULE];
} tracer;

static void begin_slice(tracer *self, const char *name, size_t length, int64_t thread, double start,
                        double duration) {
  oxr_text_add(&self->text,
               ",\n{\"ph\": \"X\", \"pid\": 1, \"tid\": %" PRId64
               ", \"ts\": %.0f, \"dur\": %.0f, \"name\": ",
               thread, start - self->origin, duration);
  oxr_text_json_bytes(&self->text, name, length);
}

static oxr_status enter_module(tracer *self, const char *module, double start) {
  size_t at = 0;
  for (; self->depth; self->depth--) {
    module_slice *slice = &self->modules.items[self->open[self->depth - 1]];
    if (strncmp(module, slice->name, slice->length) == 0 &&
        (!module[slice->length] || module[slice->length] == '.')) {
      at = slice->length;
      break;
    }
    slice->end = self->last_end;
  }
  while (module[at] && self->depth < DEEPEST_MODULE) {
    at += 1 + strcspn(module + at + 1, ".");
    self->open[self->depth++] = self->modules.count;
    OXR_PUSH(self->text.arena, self->modules, (module_slice){module, at, start});
  }
  return OXR_OK;
}

static int earliest_first(const void *left, const void *right) {
  const oxr_event *a = left, *b = right;
  return a->start != b->start ? (a->start > b->start ? 1 : -1)
                              : (a->duration < b->duration) - (a->duration > b->duration);
}

static oxr_status add_event(tracer *self, const oxr_timing *timing, const oxr_event *event,
                            oxr_finding *names) {
  const oxr_kernel_time *kernel = &timing->kernels.items[event->kernel];
  int whole = kernel->part_of < 0 ? event->kernel : kernel->part_of;
  if (!names[whole].nodes) OXR_TRY(oxr_blame_kernels(timing, &(oxr_ids){&whole, 1}, &names[whole]));
  const oxr_finding *own = &names[whole];
  /* Slices of one track have to nest, so the kernels of a subgraph stay in their node's module. */
  if (event->start >= self->last_end)
    OXR_TRY(enter_module(self, own->module ? own->module : "", event->start));
  self->last_end = fmax(self->last_end, event->start + event->duration);
  const char *name = own->nodes[0] && !kernel->inserted ? own->nodes[0] : kernel->name;
  begin_slice(self, name, strlen(name), OXR_MAX(event->thread, MODULE_TRACK + 1), event->start,
              event->duration);
  oxr_text_add(&self->text, ", \"cat\": \"%s\", \"args\": {",
               kernel->inserted ? "inserted" : "node");
  const char *const members[][2] = {{"kernel", kernel->op_type},
                                    {"provider", kernel->provider},
                                    {"tensor", own->tensors[0]},
                                    {"module", own->module},
                                    {"source", own->source}};
  for (size_t i = 0; i < OXR_COUNT(members); i++) {
    if (!members[i][1]) continue;
    oxr_text_add(&self->text, "%s\"%s\": ", i ? ", " : "", members[i][0]);
    oxr_text_json(&self->text, members[i][1]);
  }
  oxr_text_add(&self->text, "}}");
  return OXR_OK;
}

oxr_status oxr_write_trace(const oxr_timing *timing, const char *path, oxr_error *error) {
  const oxr_recorded_run *run = &timing->runs.items[timing->typical_run];
  size_t count = run->end - run->first;
  oxr_event *events;
  oxr_finding *names;
  oxr_output *output;
  OXR_NEW(timing->arena, events, count);
  OXR_NEW(timing->arena, names, timing->kernels.count);
  memcpy(events, timing->events.items + run->first, count * sizeof *events);
  oxr_sort(events, count, sizeof *events, earliest_first);
  OXR_TRY(oxr_output_open(timing->arena, path, &output, error));
  tracer self = {{timing->arena, oxr_output_writer, output}, events->start, events->start};
  oxr_text_add(&self.text,
               "{\"format\": %d, \"traceEvents\": [\n{\"ph\": \"M\", \"pid\": 1, \"tid\": %d, "
               "\"name\": \"thread_name\", \"args\": {\"name\": \"modules\"}}",
               FORMAT_VERSION, MODULE_TRACK);
  for (size_t i = 0; i < count; i++) OXR_TRY(add_event(&self, timing, &events[i], names));
  OXR_TRY(enter_module(&self, "", 0));
  OXR_EACH (slice, self.modules) {
    begin_slice(&self, slice->name, slice->length, MODULE_TRACK, slice->start,
                slice->end - slice->start);
    oxr_text_add(&self.text, ", \"cat\": \"module\"}");
  }
  oxr_text_add(&self.text, "\n]}\n");
  OXR_TRY(oxr_text_flush(&self.text));
  return oxr_output_commit(output, error);
}
