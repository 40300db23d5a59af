/* What a job returns. Analyses fill it, and report/ renders it. */
#pragma once

#include "model/provenance.h"
#include "runtime/execution.h"
#include "tensor/tensor_set.h"

#include <onnxray/report.h>

typedef struct oxr_column {
  const char *name;
  bool is_number;
} oxr_column;

/* NULL and NaN are empty cells. */
typedef union oxr_cell {
  const char *text;
  double number;
} oxr_cell;

typedef struct oxr_table {
  const oxr_column *columns;
  size_t width;
  OXR_VECTOR(oxr_cell) cells; /* row after row */
} oxr_table;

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
  oxr_tensor_set *tensors;
};

/* Runs `job` with a new report, a runner and a scratch arena, and cleans up after it. */
typedef oxr_status (*oxr_job)(oxr_arena *arena, const oxr_engine *engine, const void *arguments,
                              oxr_report *report);
OXR_RESULT oxr_do_job(oxr_job job, const void *arguments, const oxr_options *options,
                      oxr_report **report, oxr_error *error);

/* `cells` has one for each column; their text must be in the report's arena. */
OXR_RESULT oxr_add_row(oxr_report *report, oxr_table *table, const oxr_cell *cells);
/* Takes the result of oxr_format in the report's arena, so also NULL. */
OXR_RESULT oxr_add_remark(oxr_report *report, const char *remark);

/* Nodes of a flattened model. */
typedef OXR_VECTOR(const oxr_node *) oxr_node_list;

/* Sets the finding's nodes, tensors, operator, module and source, as the user's file has them. */
OXR_RESULT oxr_blame_nodes(oxr_arena *arena, const oxr_node_list *nodes, oxr_finding *finding);
/* "node 'fc1' (MatMul)" */
void oxr_text_node(oxr_text *text, const oxr_node *node);
/* " (in the body of node 'loop' (Loop))", or nothing for a node of the main graph. */
void oxr_text_surroundings(oxr_text *text, const oxr_node *node);
/* "fails to run: CAUSE", then a line for each input. */
void oxr_text_failure(oxr_text *text, const oxr_failure *failure);
/* "crash" or "failure" */
const char *oxr_failure_kind(oxr_outcome outcome);
