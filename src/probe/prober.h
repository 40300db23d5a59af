/* Searches for an input on which models that should agree do not. Each probe runs on every side,
 * and only one whose outputs stand out is handed to the job, which judges it. Probes are seeded and
 * counted. docs/probes.md tells which are tried.
 *
 * Add the sides, the thresholds and the goals, start, and then run. */
#pragma once

#include "data/sizes.h"
#include "data/trial.h"
#include "probe/patterns.h"
#include "probe/thresholds.h"

#include <math.h>

typedef struct oxr_probe {
  oxr_input_search inputs;
  const char *account; /* follows "with": "x all zeros" */
  const char *setting; /* the sizes or the flag in that account, which patterns keep; or NULL */
  bool is_extreme, is_degenerate; /* see oxr_pattern */
  bool changes_flag;
  bool is_resized; /* and is otherwise as the first inputs are */
} oxr_probe;

/* One way to compute the outputs. The first is the baseline, to which the others are compared. */
typedef struct oxr_probe_side {
  oxr_trial trial;
  oxr_ids inputs;  /* for each feed: this side's input, or -1. Empty if it has the same program. */
  oxr_ids outputs; /* likewise, for each output of the baseline */
  bool is_strict;  /* where it fails and the baseline runs, the probe is to blame */
  bool is_lossy;   /* it is expected to differ on extreme inputs */
  double usual;    /* the distance of its outputs that is known to be harmless */
} oxr_probe_side;

/* A threshold that the first inputs do not reach, and that the search tries to pass. */
typedef struct oxr_goal {
  oxr_threshold threshold;
  size_t side;
  const void *owner; /* the job's own */
  bool is_detour;    /* passing it only opens another part of the model */
  bool is_dropped;   /* it cannot be measured or is passed already, or the job sees no use in it */

  double direction; /* 1 if the threshold lies above the first inputs' range, and -1 if below */
  /* The measure times the direction: on the first inputs, the latest probe, and the best. */
  double first, latest, best;
  oxr_probe best_probe;
  oxr_arena best_arena;
  bool follows_values; /* a probe of other values has moved it */
  int group;           /* the dimensions that move it most, by `slope` for each unit; or -1 */
  double slope;
} oxr_goal;

static inline bool oxr_is_reached(const oxr_goal *goal) {
  return goal->best > goal->direction * goal->threshold.number;
}

/* An inner tensor of the first two sides. A difference there may be hidden in the outputs, as
 * behind a saturated sigmoid. */
typedef struct oxr_watch {
  int values[2];
  double usual; /* its relative error on the first inputs */
} oxr_watch;

typedef struct oxr_prober {
  oxr_arena *arena;
  const oxr_job_context *job;
  oxr_input_search *start;
  const size_t *sizes; /* of each value of the baseline on the first inputs */
  /* Judges a probe, and sets `*found` to end the search. The probe lasts only for the call. */
  oxr_status (*examine)(void *context, const oxr_probe *probe, bool *found);
  void *context;
  bool examines_nan; /* a flag that makes the baseline give NaN is examined too */
  bool tries_long_sizes;
  bool skips_extremes; /* they could show nothing that the job would count */

  OXR_VECTOR(oxr_probe_side) sides;
  OXR_VECTOR(oxr_goal) goals;
  OXR_VECTOR(oxr_watch) watches;
  double least_scale;   /* differences in the outputs are measured against this at least */
  oxr_integers lengths; /* that sizes should pass */
  oxr_input_domain *domains;

  size_t tried; /* probes on which the baseline ran */
  bool found;
  OXR_VECTOR(double) lone_ids; /* that one side treats specially, and that no probe has had yet */
  bool trees_differ;           /* one side has a split or a leaf that the other lacks */
  bool all_sizes_moved;        /* each free dimension was tried at another size */

  /* The search's own: */
  bool is_ready, has_loop, weak_is_inside;
  double budget, activations, largest, weights;
  size_t examined;
  bool *was_sound; /* for each output of the baseline: finite and not empty on the first inputs */
  oxr_probe weak;  /* the best probe that stood out only a little, or only inside */
  oxr_arena *weak_arena;
  double weak_distance;
} oxr_prober;

/* A difference in the outputs that anyone can see, so that no better witness is looked for. */
#define OXR_PLAIN_DISTANCE 1e-2

/* prober.c */

OXR_RESULT oxr_open_prober(oxr_prober *prober);
/* `*side` is valid until the next call. */
OXR_RESULT oxr_add_side(oxr_prober *prober, const oxr_job_context *job, const oxr_program *program,
                        oxr_engine_settings settings, oxr_probe_side **side);
/* Returns the side's input for one of the feeds, or -1. */
int oxr_input_of(const oxr_prober *prober, const oxr_probe_side *side, size_t feed);
/* Has the probes try a threshold's number: in the input whose elements it measures, or as a size.
 */
OXR_RESULT oxr_aim_at(oxr_prober *prober, size_t side, const oxr_threshold *threshold);
/* Has them try a number in each input of ids, whatever is computed from those on the way. */
OXR_RESULT oxr_aim_ids_at(oxr_prober *prober, double number);
/* Whether a threshold measures ids or a mask, and lies outside what those can be. */
bool oxr_is_out_of_reach(const oxr_prober *prober, size_t side, const oxr_threshold *threshold);
/* Runs every side on the first inputs, and measures the goals. Sets `is_ready` if the baseline
 * runs. */
OXR_RESULT oxr_start_probing(oxr_prober *prober);
/* Runs a probe if the budget allows, and has it examined if it stands out. `*ran` tells whether the
 * baseline took it. */
OXR_RESULT oxr_try_probe(oxr_prober *prober, oxr_arena *scratch, const oxr_probe *probe, bool *ran);
/* Examines the probe that stood out a little, if nothing else was found. */
OXR_RESULT oxr_finish_probing(oxr_prober *prober);
/* Copies a probe into `arena`, and retains its tensors. */
OXR_RESULT oxr_keep_probe(oxr_arena *arena, const oxr_probe *probe, oxr_probe *copy);

/* plan.c */

/* Tries flags, sizes and patterns, and then searches for inputs that pass the goals. */
OXR_RESULT oxr_run_probes(oxr_prober *prober);
