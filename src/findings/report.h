/* What a job returns. Analyses fill it, and report/ renders it. */
#pragma once

#include "graph/program.h"
#include "model/provenance.h"
#include "tensor/tensor_set.h"

#include <onnxray/report.h>

typedef struct oxr_column {
  const char *name;
  bool is_number, is_list;
} oxr_column;

/* NULL and NaN are empty cells. */
typedef union oxr_cell {
  const char *text;
  double number;
  const oxr_names *names; /* of a list */
} oxr_cell;

typedef struct oxr_table {
  const oxr_column *columns;
  size_t width;
  OXR_VECTOR(oxr_cell) cells; /* row after row */
} oxr_table;

/* A further table of a job that runs nothing. */
typedef struct oxr_section {
  const char *key;   /* in JSON, where "" makes its one row members of the report; NULL for none */
  const char *title; /* in text, where "" is no heading; NULL for none */
  oxr_table table;
  size_t shown; /* rows on one screen */
} oxr_section;

struct oxr_report {
  oxr_arena arena;
  oxr_verdict verdict;
  const char *summary; /* the verdict in a sentence; NULL for a run that went well */
  OXR_VECTOR(oxr_finding) findings;
  oxr_names assumptions; /* behind generated inputs */
  oxr_names remarks;     /* what could not be checked, and other things to know */
  const char *runtime;
  size_t compared, total; /* nodes; both 0 if the job compares nothing */
  oxr_table outputs, rows;
  oxr_table neighbours, error_maps; /* only for the page: see page_data.h */
  oxr_tensor_set *tensors;
  oxr_sources sources; /* the files that the job read */
  /* Only of jobs that run nothing, which have no `runtime`: */
  const char *heading; /* replaces the verdict's word; "" for none */
  OXR_VECTOR(oxr_section *) sections;
  /* Empty, or for each finding: NULL if one screen folds it into an earlier one, otherwise "" or a
   * line on those that are folded into it. */
  oxr_names repeats;
  bool lacks_memory;
};

/* Adds a copy of `section`, and gives its table. */
OXR_RESULT oxr_add_section(oxr_report *report, oxr_section section, oxr_table **table);
/* A copy that lives as long as the report; NULL for NULL. A failure sticks in the report, and ends
 * the task. */
const char *oxr_keep(oxr_report *report, const char *text);
/* The same for what was written to `text`, which is then emptied. */
const char *oxr_keep_text(oxr_report *report, oxr_text *text);

#define OXR_TABLE(columns) ((oxr_table){columns, OXR_COUNT(columns)})

/* `cells` has one for each column; their text must be in the report's arena. */
OXR_RESULT oxr_add_row(oxr_report *report, oxr_table *table, const oxr_cell *cells);
/* Takes the result of oxr_format in the report's arena, so also NULL. */
OXR_RESULT oxr_add_remark(oxr_report *report, const char *remark);

/* An empty report that lasts until `arena` is freed, for a job within a job. */
OXR_RESULT oxr_report_in(oxr_arena *arena, oxr_report **report);

/* The folder under `root` for the reproducer of that finding; NULL when out of memory. */
const char *oxr_repro_folder(oxr_report *report, const char *root, size_t finding);
/* Makes that folder. It removes the files of an earlier reproducer from it, which may be of another
 * model, and fails if the job reads one of them. */
OXR_RESULT oxr_prepare_repro_folder(oxr_arena *arena, const oxr_sources *sources,
                                    const char *folder, oxr_error *error);
/* Gives the finding its reproducer, or with NULL remarks that it has none. */
OXR_RESULT oxr_set_repro(oxr_report *report, size_t finding, const char *folder);

/* Nodes of a flattened model. */
typedef OXR_VECTOR(const oxr_node *) oxr_node_list;

/* Sets the finding's nodes, tensors, operator, module and source, as the user's file has them. */
OXR_RESULT oxr_blame_nodes(oxr_arena *arena, const oxr_node_list *nodes, oxr_finding *finding);
/* "node 'fc1' (MatMul)" */
void oxr_text_node(oxr_text *text, const oxr_node *node);
/* " (in the body of node 'loop' (Loop))", or nothing for a node of the main graph. */
void oxr_text_surroundings(oxr_text *text, const oxr_node *node);
