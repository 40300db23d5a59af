/* Finds the edits between two matched diagrams. */
#pragma once

#include "jobs/compare/diagram.h"
#include "jobs/job.h"

/* Marks on a vertex. A change of shape or type below an edit that explains it is not reported. */
enum { OXR_CHANGES_SHAPES = 1, OXR_CHANGES_TYPES = 2, OXR_EDITED = 4 };

typedef struct oxr_edit {
  oxr_reason reason;
  const char *message;
  const char *gist; /* the message without names; repeated edits have the same one */
  bool is_note;
  int vertex; /* the first vertex of the candidate that it concerns, or -1 */
  int order;  /* in which it was recorded */
  oxr_node_list nodes;
  const char *tensor; /* a weight, an input or an output to name beside the nodes; may be NULL */
} oxr_edit;

typedef struct oxr_differ {
  const oxr_task *task;
  oxr_diagram sides[2];
  OXR_VECTOR(oxr_edit) edits;
  oxr_map by_cause;
  oxr_text message, gist; /* of the edit that is being written */
  uint8_t *marks;         /* by vertex of the candidate */
  int *regions;           /* a union-find over the reference's vertices, then the candidate's */
  int *equal_weight;      /* by candidate's symbol: the equal one of the reference, plus 1 */
  size_t unread;          /* weights that could not be compared */
  oxr_error why_unread;
} oxr_differ;

/* One edit can show at several nodes: a shared weight, or a node of a function that is called
 * twice. Equal causes are one edit. */
typedef struct oxr_cause {
  uintptr_t reference, candidate;
} oxr_cause;

/* edits.c */

/* Records the edit that `message` and `gist` describe, and empties them; or, if its cause is known,
 * only adds its node. `node` may be NULL. */
OXR_RESULT oxr_record_edit(oxr_differ *self, oxr_edit edit, oxr_cause cause, const oxr_node *node,
                           unsigned marks);
/* Adds to both the message and the gist. */
void oxr_word(oxr_differ *self, const char *words);
/* Adds " 'NAME'" to the message alone. */
void oxr_word_name(oxr_differ *self, const char *name);

/* The other files, which find the edits. */

/* Records the edits at a vertex of the candidate that has a partner. */
OXR_RESULT oxr_compare_pair(oxr_differ *self, int vertex);
OXR_RESULT oxr_compare_attributes(oxr_differ *self, int vertex, bool *differ);
/* Compares two weights, and blames `node` if they differ. */
OXR_RESULT oxr_compare_weights(oxr_differ *self, int vertex, const oxr_node *node, size_t position,
                               const int symbols[2]);
/* Compares declared types, the order of inputs and outputs, and opsets. Call it last. */
OXR_RESULT oxr_compare_declarations(oxr_differ *self);

/* Joins two vertices without partners, numbered as in `regions`, into one edit. */
void oxr_unite(oxr_differ *self, int first, int second);
/* Records the edits that add, remove or replace vertices. */
OXR_RESULT oxr_report_regions(oxr_differ *self);

/* Adds a table of the two graphs side by side to the report. */
OXR_RESULT oxr_add_columns(oxr_differ *self);

/* Returns the candidate's vertex, or its partner for side 0. */
static inline const oxr_vertex *oxr_paired(const oxr_differ *self, int side, int vertex) {
  const oxr_vertex *own = &self->sides[1].vertices.items[vertex];
  return side ? own : &self->sides[0].vertices.items[own->partner];
}
static inline const oxr_node *oxr_paired_node(const oxr_differ *self, int side, int vertex) {
  return oxr_vertex_node(&self->sides[side], oxr_paired(self, side, vertex));
}
