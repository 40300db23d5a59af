/* The locator's state for one pair of graphs: the two main graphs, or two bodies in one iteration.
 * docs/method.md tells how the parts work together. */
#pragma once

#include "engine/execution.h"
#include "findings/builder.h"
#include "locate/sketch.h"
#include "tolerance/node.h"
#include "tolerance/outputs.h"

#include <math.h>

/* Sketch distances: what float32 rounding alone gives, and what still counts as the same value. */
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
  uint64_t key; /* of everything that the result depends on */
  oxr_region candidate, reference;
  oxr_comparison_status status;
  double error, largest_difference;
  bool one_to_one;     /* one node on each side, in the same place */
  bool self_evident;   /* a weight or an attribute differs in a way that nothing else can undo */
  bool real_valued;    /* floats of the same shape */
  bool is_narrow;      /* either region has a float narrower than float32 */
  bool is_rounded;     /* they differ, by what was taken for rounding */
  bool identical;      /* so it agrees without a run */
  bool decisive;       /* a weight or an attribute differs, whatever the result */
  oxr_ids proven_pair; /* a value before this one and its true partner, if a trial found them */
  oxr_draft_finding finding;  /* without nodes if it has nothing to report itself */
  const oxr_descent *descent; /* of a control-flow node, or NULL */
  const oxr_tensor *got;      /* kept in small models, to measure its effect */
} oxr_node_comparison;

/* What is known about one value of the candidate. */
typedef struct oxr_link {
  int partner;      /* in the reference, or -1 */
  bool pinned;      /* an input, an output or a confirmed fault: pairing leaves it alone */
  bool reshaped;    /* the partner holds the same elements in another shape */
  bool value_only;  /* a pair by structure proved wrong, so only equal values may pair it */
  bool confirmed;   /* a fault; later runs put the reference's value in its place */
  bool matches;     /* its `mended` sketch equals one of the reference's */
  bool reconverges; /* whatever it holds, no difference reaches the tensors after it */
  oxr_scale scale;
  /* From the candidate as it is; with the confirmed faults mended; computed from the reference's
   * values. */
  oxr_sketch natural, repaired, isolated;
  int nearest; /* to `mended` or `isolated`, among the reference's values; or -1 */
  oxr_node_comparison *comparison;
} oxr_link;

typedef struct oxr_locator {
  const oxr_job_context *job, *reference_job; /* one and the same, unless the runtimes differ */
  oxr_arena *arena;                           /* of the whole job */
  oxr_report *report;
  size_t reproducers;            /* how many are kept */
  bool has_undefined_result;     /* of a node, which may account for different outputs */
  bool *compared, *listed;       /* for each node of the flattened candidate */
  const oxr_program **bodies[2]; /* of the reference and the candidate; two for each node */
  OXR_VECTOR(struct oxr_waiting_row) rows;
} oxr_locator;

typedef struct oxr_side {
  const oxr_program *program;
  oxr_feeds feeds;
  size_t *sizes;
  oxr_execution *run; /* the first, which holds the outputs and the failures */
} oxr_side;

typedef struct oxr_scope {
  oxr_arena *arena;
  oxr_locator *locator;
  bool nested;
  oxr_side reference, candidate;
  oxr_ids outputs; /* for each of the reference's, the candidate's value or -1 */

  /* For each value of the reference: */
  oxr_sketch *sketches;
  const oxr_tensor **cache;
  int *classes;     /* the first value that holds the same */
  int *class_pairs; /* for the first of a class, how many values of the candidate are paired with it
                     */
  int *value_pairs; /* the same for each value alone */
  size_t cached_bytes;
  bool all_cached;

  oxr_link *links;       /* for each value of the candidate */
  oxr_descent *descents; /* for each of its steps */
  oxr_draft_findings findings;

  /* While a drift of the outputs is looked into, the effect that makes a node its cause; else 0. */
  double drift_limit;
  size_t drift_trials;
} oxr_scope;

/* The executions of a run in isolation, while the comparison at hand has all its tensors. */
typedef struct oxr_isolated_run {
  oxr_scope *scope;
  oxr_arena *scratch;
  oxr_execution *reference, *candidate;
} oxr_isolated_run;

/* runs.c */

OXR_RESULT oxr_scope_new(oxr_arena *arena, oxr_locator *locator, const oxr_program *reference,
                         const oxr_program *candidate, oxr_scope **scope);
/* Both take their side's feeds, and sketch every value. */
OXR_RESULT oxr_run_reference(oxr_scope *scope);
OXR_RESULT oxr_run_candidate(oxr_scope *scope);
/* Renews the `mended` sketches. */
OXR_RESULT oxr_run_repaired(oxr_scope *scope);
/* Makes each comparison that the current pairs call for and that has not been made; false if none.
 */
OXR_RESULT oxr_run_isolated(oxr_scope *scope, bool *ran);
/* The largest relative error in the reference's outputs when these replace some of its values. */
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
/* A new reference to the partner's tensor, in the form in which `value`'s consumers expect it. */
oxr_tensor *oxr_as_candidate(const oxr_scope *scope, int value, const oxr_tensor *tensor);
/* The real numbers that a comparison got, in the form in which the partner's consumers expect them.
 */
OXR_RESULT oxr_as_reference(const oxr_isolated_run *isolation, oxr_arena *arena,
                            const oxr_node_comparison *comparison, const oxr_tensor *got,
                            const oxr_tensor **result);
/* The real numbers behind a quantized tensor. */
oxr_tensor *oxr_dequantize(const oxr_tensor *tensor, oxr_scale scale);

/* comparison.c */

/* `got` is NULL if the candidate could not compute it. */
OXR_RESULT oxr_compare_node(const oxr_isolated_run *isolation, oxr_node_comparison *comparison,
                            const oxr_tensor *got);

/* narrow.c */

/* For a comparison that differs; may set its `proven_pair`. */
OXR_RESULT oxr_narrow(const oxr_isolated_run *isolation, oxr_node_comparison *comparison);

/* descend.c */

/* Locates faults in the bodies of two control-flow steps; `thoroughly` in every iteration. */
OXR_RESULT oxr_descend(const oxr_isolated_run *isolation, const oxr_node_comparison *comparison,
                       bool thoroughly, const oxr_descent **descent);

/* drift.c */

/* If the outputs differ and no comparison does, sets `drift_limit`, and forgets the comparisons
 * that passed for rounding so that they are made again. */
bool oxr_suspect_hidden_errors(oxr_scope *scope);
/* Overrules a ruling of rounding if single elements are off by more, and the outputs suffer. */
OXR_RESULT oxr_test_hidden_error(const oxr_isolated_run *isolation,
                                 const oxr_node_comparison *comparison,
                                 const oxr_evidence *evidence, oxr_ruling *ruling);

/* locate.c */

/* After oxr_run_reference, with the candidate's feeds and `outputs` set. Fills `findings`. */
OXR_RESULT oxr_locate(oxr_scope *scope);

/* findings.c */

OXR_RESULT oxr_collect_findings(oxr_scope *scope);

static inline bool oxr_is_suspect(const oxr_link *link) {
  return link->comparison && link->comparison->status >= OXR_DIFFERS;
}

/* How far a sketch of the candidate's `value` is from the reference's `partner`, which may be -1.
 */
static inline double oxr_distance(const oxr_scope *scope, const oxr_sketch *sketch, int value,
                                  int partner) {
  return partner < 0 ? INFINITY
                     : oxr_sketch_distance(&scope->sketches[partner], sketch,
                                           scope->links[value].scale, INFINITY);
}
