/* The locator's state for one pair of graphs: the two main graphs, or two bodies in one iteration.
 * docs/method.md tells how the parts work together. */
#pragma once

#include "engine/execution.h"
#include "findings/builder.h"
#include "locate/sketch.h"
#include "tolerance/node.h"
#include "tolerance/outputs.h"

#include <math.h>

/* Two distances between sketches: what float32 rounding alone causes, and the most at which two
 * values count as equal. */
#define OXR_NOISE 5e-6
#define OXR_SAME_VALUE 1e-4

/* The steps that compute a value from `boundary`, in an order that can run. */
typedef struct oxr_region {
  oxr_ids steps, boundary;
} oxr_region;

/* What was found inside one control-flow step of the candidate. */
typedef struct oxr_descent {
  uint64_t key;
  bool thorough; /* every iteration was compared */
  bool tried_thoroughly;
  oxr_draft_findings findings;
} oxr_descent;

typedef enum oxr_comparison_status {
  OXR_UNCHECKED,
  OXR_AGREES,
  OXR_LOSES,
  OXR_DIFFERS,
  OXR_FAILS
} oxr_comparison_status;

/* One value of the candidate, computed from the reference's values and compared with its partner.
 */
typedef struct oxr_node_comparison {
  int value, partner;
  uint64_t key; /* a hash of everything that the result depends on */
  oxr_region candidate, reference;
  oxr_comparison_status status;
  double error, largest_difference;
  oxr_relation relation; /* OXR_REWRITTEN if the candidate gave no result */
  int edited_constant;   /* the candidate's first constant operand that differs, or -1 */
  bool one_to_one;       /* one node on each side, in the same place */
  bool self_evident;     /* a weight or an attribute differs, and no later node can compensate */
  bool real_valued;      /* floats of the same shape */
  bool is_narrow;        /* either region has a float narrower than float32 */
  bool is_rounded;       /* the results differ, and the judge put that down to rounding */
  bool identical;        /* the same node on the same engine, so it agrees without a run */
  bool decisive;         /* a weight or an attribute differs, whatever the result */
  oxr_ids proven_pair;   /* an earlier value and its true partner, if oxr_narrow found them */
  oxr_draft_finding finding;  /* has no nodes if there is nothing to report */
  const oxr_descent *descent; /* of a control-flow node, or NULL */
  const oxr_tensor *got;      /* the result, kept in small models to measure its effect */
} oxr_node_comparison;

/* What is known about one value of the candidate. */
typedef struct oxr_link {
  int partner;       /* in the reference, or -1 */
  bool pinned;       /* an input, an output or a confirmed fault; pairing does not change it */
  bool reshaped;     /* the partner holds the same elements in another shape */
  bool value_only;   /* pairing by structure proved wrong, so only an equal value may pair */
  bool confirmed;    /* a fault; later runs put the reference's value in its place */
  bool matches;      /* its `repaired` sketch equals one of the reference's */
  bool blank;        /* it and all that follows it are zeros */
  bool reconverges;  /* the models agree again after it, even if it differs */
  bool by_structure; /* oxr_pair_quantized chose the partner, or that there is none */
  oxr_scale scale;
  /* Sketches from three runs of the candidate: as it is, with the confirmed faults repaired, and
   * with each node fed the reference's values. */
  oxr_sketch natural, repaired, isolated;
  int nearest; /* the reference's value that is closest to `repaired` or `isolated`, or -1 */
  oxr_node_comparison *comparison;
} oxr_link;

typedef struct oxr_locator {
  const oxr_job_context *job, *reference_job; /* equal, unless the runtimes differ */
  oxr_arena *arena;                           /* of the whole job */
  oxr_report *report;
  /* The black-box engine on which the candidate is deployed, or NULL. `job` then stands in for it
   * wherever inner tensors are compared. */
  const oxr_job_context *target;
  bool blames_target;
  size_t reproducers;            /* how many are kept */
  bool has_undefined_result;     /* ONNX leaves some node's result open, so outputs may differ */
  bool skips_deployment;         /* the candidate is an optimized graph already */
  bool has_data;                 /* the inputs are the user's */
  bool has_many;                 /* and one sample of many */
  const struct oxr_loss *losses; /* of each output on all samples, once they are known */
  bool *compared, *listed;       /* for each node of the flattened candidate */
  const oxr_program **bodies[2]; /* of the reference and the candidate; two for each node */
  OXR_VECTOR(struct oxr_waiting_row) rows;
} oxr_locator;

typedef struct oxr_side {
  const oxr_program *program;
  oxr_feeds feeds;
  size_t *sizes;
  oxr_execution *run; /* the first run, which holds the outputs and the failures */
} oxr_side;

typedef struct oxr_scope {
  oxr_arena *arena;
  oxr_locator *locator;
  bool nested;
  oxr_side reference, candidate;
  oxr_ids outputs; /* for each output of the reference, the candidate's value or -1 */

  /* For each value of the reference: */
  oxr_sketch *sketches;
  const oxr_tensor **cache;
  int *classes;     /* the first value with the same content */
  int *class_pairs; /* for the first of a class, how many candidate values pair with the class */
  int *value_pairs; /* how many candidate values pair with this value */
  size_t cached_bytes;
  bool all_cached;

  oxr_link *links;       /* for each value of the candidate */
  oxr_descent *descents; /* for each of its steps */
  oxr_draft_findings findings;

  /* While hidden errors are searched for, the effect on the outputs above which a node is blamed;
   * otherwise 0. */
  double drift_limit;
  size_t drift_trials;
} oxr_scope;

/* A run in which each region of the candidate is fed the reference's values. Both executions hold
 * the tensors of the current comparison. */
typedef struct oxr_isolated_run {
  oxr_scope *scope;
  oxr_arena *scratch;
  oxr_execution *reference, *candidate;
} oxr_isolated_run;

/* runs.c */

OXR_RESULT oxr_scope_new(oxr_arena *arena, oxr_locator *locator, const oxr_program *reference,
                         const oxr_program *candidate, oxr_scope **scope);
/* Each runs one side on its feeds, and sketches every value. */
OXR_RESULT oxr_run_reference(oxr_scope *scope);
OXR_RESULT oxr_run_candidate(oxr_scope *scope);
/* Runs the candidate with its confirmed faults repaired, and updates the `repaired` sketches. */
OXR_RESULT oxr_run_repaired(oxr_scope *scope);
/* Makes every comparison that the current pairs need and that is still missing. `*ran` is false if
 * there was none. */
OXR_RESULT oxr_run_isolated(oxr_scope *scope, bool *ran);
/* Reruns the reference with `faults` in place of its own values, and sets `*effect` to the largest
 * relative error in its outputs. */
OXR_RESULT oxr_measure_effect(oxr_scope *scope, const oxr_feeds *faults, double *effect);

/* region.c */

OXR_RESULT oxr_plan_comparison(oxr_scope *scope, oxr_arena *arena, int *marks, int value,
                               oxr_node_comparison *comparison);
/* Whether the comparison is of one node that is the reference's in every byte: operator, opset,
 * attributes, weights, wiring and the types of its inputs. */
bool oxr_is_same_node(const oxr_scope *scope, const oxr_node_comparison *comparison);
/* Whether it also runs on the same engine, and so could only give the same bits. */
bool oxr_is_identical(const oxr_scope *scope, const oxr_node_comparison *comparison);

/* adapt.c */

void oxr_find_scales(oxr_scope *scope);
/* Converts a tensor of the reference to the type, shape and scale that `value`'s consumers expect.
 * The caller releases the result. */
oxr_tensor *oxr_as_candidate(const oxr_scope *scope, int value, const oxr_tensor *tensor);
/* Converts a comparison's result, as real numbers, to the form that the partner's consumers
 * expect. */
OXR_RESULT oxr_as_reference(const oxr_isolated_run *isolation, oxr_arena *arena,
                            const oxr_node_comparison *comparison, const oxr_tensor *got,
                            const oxr_tensor **result);

/* comparison.c */

/* Judges `got` against the reference's value, and sets the comparison's status and finding. `got`
 * is NULL if the candidate could not compute it. */
OXR_RESULT oxr_compare_node(const oxr_isolated_run *isolation, oxr_node_comparison *comparison,
                            const oxr_tensor *got);

/* narrow.c */

/* Searches a region that differs for the tensor at which the fault starts. Sets the comparison's
 * `proven_pair` if it finds one. */
OXR_RESULT oxr_narrow(const oxr_isolated_run *isolation, oxr_node_comparison *comparison);

/* descend.c */

/* Locates faults in the bodies of two control-flow steps. With `thoroughly`, it compares every
 * iteration. */
OXR_RESULT oxr_descend(const oxr_isolated_run *isolation, const oxr_node_comparison *comparison,
                       bool thoroughly, const oxr_descent **descent);

/* drift.c */

/* Searches for hidden errors if the outputs differ although no comparison does. It sets
 * `drift_limit`, and makes the comparisons that passed as rounding again. */
OXR_RESULT oxr_suspect_hidden_errors(oxr_scope *scope);
/* Changes a ruling of rounding to a fault if single elements are off by more than rounding explains
 * and that harms the outputs. */
OXR_RESULT oxr_test_hidden_error(const oxr_isolated_run *isolation,
                                 const oxr_node_comparison *comparison,
                                 const oxr_evidence *evidence, oxr_ruling *ruling);

/* locate.c */

/* Pairs and compares the two graphs, and fills `findings`. First call oxr_run_reference, and set
 * the candidate's feeds and `outputs`. */
OXR_RESULT oxr_locate(oxr_scope *scope);

/* findings.c */

OXR_RESULT oxr_collect_findings(oxr_scope *scope);

static inline bool oxr_is_suspect(const oxr_link *link) {
  return link->comparison && link->comparison->status >= OXR_DIFFERS;
}

/* Returns the distance between a sketch of the candidate's `value` and the reference's `partner`;
 * infinity if `partner` is -1. */
static inline double oxr_distance(const oxr_scope *scope, const oxr_sketch *sketch, int value,
                                  int partner) {
  return partner < 0 ? INFINITY
                     : oxr_sketch_distance(&scope->sketches[partner], sketch,
                                           scope->links[value].scale, INFINITY);
}
