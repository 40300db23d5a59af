#include "engine/watch.h"

#include "os/clock.h"

/* The default time limit, which applies only to runs with a Loop, since nothing else can run for
 * ever. The longest real Loops, beam searches, take a minute or two on a laptop. */
static const double LOOP_SECONDS = 300;

oxr_watch oxr_start_watch(const oxr_options *options, const oxr_segment *segment, int64_t rounds) {
  double now = oxr_os_coarse_seconds();
  return (oxr_watch){options, segment, rounds, now, now};
}

typedef struct loops {
  const oxr_node *first;
  size_t count;
} loops;

static void find_loops(const oxr_node *node, loops *found) {
  if (oxr_node_is(node, "Loop") && !found->count++) found->first = node;
  const oxr_graph *body;
  for (size_t i = 0; (body = oxr_subgraph(node, i)); i++)
    OXR_EACH (inner, body->nodes) find_loops(inner, found);
}

static oxr_status check_time(const oxr_watch *self, double seconds, oxr_error *error) {
  bool given = self->options->timeout >= 0;
  double limit = given ? self->options->timeout : LOOP_SECONDS;
  if (!self->segment || !limit || seconds <= limit * (double)self->rounds) return OXR_OK;
  const oxr_program *program = self->segment->program;
  const char *label = program->flat->model->label;
  loops found = {0};
  OXR_EACH (step, self->segment->steps) find_loops(program->steps.items[*step].node, &found);
  if (found.count)
    return OXR_FAIL(error, OXR_TIMED_OUT,
                    "%s: a run with the Loop '%s'%s has not ended after %g s; check %s, or raise "
                    "--timeout",
                    label, oxr_node_label(found.first), found.count > 1 ? " and others" : "", limit,
                    found.count > 1 ? "their conditions" : "its condition");
  return given ? OXR_FAIL(error, OXR_TIMED_OUT,
                          "%s: a run has not ended after %g s; raise --timeout", label, limit)
               : OXR_OK;
}

oxr_status oxr_heartbeat(oxr_watch *watch, oxr_error *error) {
  double now = oxr_os_coarse_seconds();
  if (now < watch->next_beat) return OXR_OK;
  /* Schedule it a little early, so that a caller who waits exactly one interval gets a beat. */
  watch->next_beat = now + OXR_HEARTBEAT_MILLISECONDS * 0.9e-3;
  const oxr_options *options = watch->options;
  if (options->progress && !options->progress(options->progress_context, NULL, 0, 0))
    return OXR_CANCELLED;
  return check_time(watch, now - watch->started, error);
}
