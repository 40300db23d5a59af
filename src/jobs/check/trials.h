/* Experiments with the optimizers on a part of the model, which gets its true inputs. */
#pragma once

#include "jobs/check/accuracy.h"

typedef struct oxr_lab {
  oxr_checker *checker;
  oxr_arena *arena;
  const oxr_feeds *feeds;
  oxr_tensor **known;  /* for each value; NULL unless it is at hand */
  oxr_ids inner_nodes; /* of subgraphs, where the locator saw a fault; by their origin's index */
  double threshold;    /* the least relative error that is the fault under study */
} oxr_lab;

/* Some steps, and what they give without optimizations. */
typedef struct oxr_trial {
  oxr_segment segment;
  oxr_tensor **plain; /* NULL if they do not run even so */
} oxr_trial;

/* What the optimizers make of a trial. */
typedef struct oxr_effect {
  bool shows; /* it fails, or differs by more than the limits */
  oxr_session session;
  oxr_opinion opinion; /* against the trial's plain results, if it ran */
} oxr_effect;

typedef OXR_VECTOR(oxr_ids) oxr_regions;

/* trials.c */

OXR_RESULT oxr_open_lab(oxr_checker *checker, oxr_arena *arena, const oxr_feeds *feeds,
                        oxr_lab *lab);
/* `steps` are in the program's order. */
OXR_RESULT oxr_open_trial(oxr_lab *lab, oxr_arena *arena, const oxr_ids *steps, oxr_trial *trial);
/* The checker's optimizers are disabled beside the settings'. */
OXR_RESULT oxr_optimize_trial(const oxr_lab *lab, oxr_arena *arena, const oxr_trial *trial,
                              oxr_session_settings settings, oxr_effect *effect);
OXR_RESULT oxr_trial_shows(const oxr_lab *lab, const oxr_trial *trial, oxr_level level,
                           oxr_names disabled, bool *shows);
/* Drops steps while the fault shows, and does so with any one of `cure` enabled again. */
OXR_RESULT oxr_shrink(oxr_lab *lab, const oxr_names *cure, oxr_ids *steps);
/* Adds the work on weights that the steps read, and with `neighbours` the steps next to them. */
OXR_RESULT oxr_grow(const oxr_lab *lab, bool neighbours, oxr_ids *steps);

/* The parts of a trial between its QuantizeLinear nodes, or `from_the_start` up to each; none
 * unless it reads the result of one. */
OXR_RESULT oxr_cut_at_quantizers(oxr_arena *arena, const oxr_trial *trial, bool from_the_start,
                                 oxr_regions *parts);

/* cure.c */

/* A smallest set of optimizers without which the trial is right, in the lab's arena. It is empty if
 * there is none, and `*level` is then the highest that is right. */
OXR_RESULT oxr_find_cure(const oxr_lab *lab, const oxr_trial *trial, oxr_names *cure,
                         oxr_level *level);
/* The optimizers that the log names, or only those that changed the graph. */
OXR_RESULT oxr_logged_optimizers(oxr_arena *arena, const char *log, bool only_applied,
                                 oxr_names *names);
/* What to do, with a line of Python and one of C. Those disable all of `setting`. */
void oxr_text_cure(oxr_text *text, const oxr_names *cure, const oxr_names *setting,
                   oxr_level level);
