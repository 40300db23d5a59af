/* What a job returns. builder.h adds findings and sets the verdict, and report/ renders it. */
#pragma once

#include "findings/remarks.h"
#include "graph/program.h"
#include "model/provenance.h"
#include "tensor/tensor_set.h"

/* It has oxr_column and oxr_cell. */
#include <onnxray_internal.h>

typedef struct oxr_table {
  const oxr_column *columns;
  size_t width;
  OXR_VECTOR(oxr_cell) cells; /* row after row */
} oxr_table;

/* A further table. */
typedef struct oxr_section {
  const char *key;   /* in JSON, where "" makes its one row members of the report; NULL for none */
  const char *title; /* in text, where "" is no heading; NULL for none */
  oxr_table table;
  size_t shown;   /* how many rows the short report shows */
  bool is_record; /* it has one row, which JSON gives as an object */
} oxr_section;

/* One of the models or runtimes of a job that checks several. */
typedef struct oxr_report_part {
  const char *name;         /* as the user wrote it */
  const oxr_report *report; /* its verdict, summary, findings and remarks */
} oxr_report_part;

/* Which job made a report. Its row in report/styles.c decides how the report is shown. */
typedef enum oxr_report_type {
  OXR_EDIT_REPORT, /* lighten, unlighten, extract, partition */
  OXR_RUN_REPORT,
  OXR_SBS_REPORT,
  OXR_SBS_OUTPUTS_REPORT, /* of sbs, where the nodes of one side cannot be seen */
  OXR_CHECK_REPORT,
  OXR_CHECK_FILES_REPORT,
  OXR_CHECK_RUNTIMES_REPORT,
  OXR_FIX_REPORT,
  OXR_PRECISION_REPORT,
  OXR_PROFILE_REPORT,
  OXR_PROFILE_CHANGE_REPORT,
  OXR_OPTIMIZE_REPORT, /* of optimize auto */
  OXR_COMPARE_REPORT,
  OXR_STATS_REPORT,
  OXR_INFO_REPORT,
  OXR_FIND_REPORT,
  OXR_VALIDATE_REPORT,
  OXR_SWEEP_REPORT,
  OXR_REPORT_TYPES
} oxr_report_type;

struct oxr_report {
  oxr_arena arena;
  oxr_report_type type;
  oxr_verdict verdict; /* only the builder sets it */
  oxr_names unchecked; /* reason codes for why it is not ok, other than faults */
  const char *summary; /* the verdict in a sentence; NULL for a run that went well */
  OXR_VECTOR(oxr_finding) findings;
  oxr_names assumptions; /* what was assumed to generate the inputs */
  oxr_names preparation; /* what was done to the user's data */
  oxr_names answers;     /* for each output, what it is and how far its answers agree */
  oxr_remarks remarks;
  const char *runtime;
  size_t compared, total; /* nodes; both 0 if the job compares nothing */
  size_t proved;          /* of the total, those that are equal on every input */
  size_t inputs_tried;    /* 0 if the job does not probe */
  oxr_table outputs, rows;
  oxr_table neighbours, error_maps; /* only for the page: see page_data.h */
  oxr_table distribution, gallery;  /* likewise: see score/gallery.h */
  oxr_table node_rows; /* likewise: the rows of the report that located a run's fault */
  oxr_tensor_set *tensors;
  oxr_sources sources; /* the files that the job read */
  oxr_names models;    /* for the page and JUnit: its models, as the user named them */
  OXR_VECTOR(oxr_report_part) parts; /* only for JUnit */
  OXR_VECTOR(oxr_section *) sections;
  oxr_names repeats; /* for each finding: see oxr_fold_finding */
  bool lacks_memory;
};

/* "ok", "fault" or "unchecked" */
const char *oxr_verdict_name(oxr_verdict verdict);

/* Adds a copy of `section`, and gives its table. */
OXR_RESULT oxr_add_section(oxr_report *report, oxr_section section, oxr_table **table);
/* Copies text into the report's arena; NULL for NULL. If memory runs out, the report records that
 * and the task fails. */
const char *oxr_keep(oxr_report *report, const char *text);
/* The same for what was written to `text`, which is then emptied. */
const char *oxr_keep_text(oxr_report *report, oxr_text *text);

#define OXR_TABLE(columns) ((oxr_table){columns, OXR_COUNT(columns)})

/* Adds a row. `cells` has one for each column; their text must be in the report's arena. */
OXR_RESULT oxr_add_row(oxr_report *report, oxr_table *table, const oxr_cell *cells);
/* Adds a remark, copying its text. NULL, as from oxr_format, gives OXR_NO_MEMORY. */
OXR_RESULT oxr_add_remark(oxr_report *report, oxr_reason reason, const char *remark);

/* Makes an empty report that lasts until `arena` is freed, for a job within a job. */
OXR_RESULT oxr_report_in(oxr_arena *arena, oxr_report **report);

/* Empties the report for another attempt at its job, and returns what it held. That stays valid,
 * and can be put back. */
oxr_report oxr_set_report_aside(oxr_report *report);
void oxr_put_report_back(oxr_report *report, const oxr_report *aside);
