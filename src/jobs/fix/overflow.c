/* Chooses the nodes of a float16 model that must be float32. precision does that, on the model in
 * float32 throughout. */
#include "jobs/fix/fixer.h"

#include <onnxray/tuning.h>

static size_t column_named(const oxr_table *table, const char *name) {
  size_t column = 0;
  while (column < table->width && !oxr_equal(table->columns[column].name, name)) column++;
  return column;
}

static oxr_status anchor_kept_nodes(oxr_arena *arena, const oxr_program *program,
                                    const oxr_table *rows, oxr_kept_edit *kept) {
  size_t status = column_named(rows, "status"), tensor = column_named(rows, "tensor");
  for (size_t first = 0; first < rows->cells.count; first += rows->width) {
    const oxr_cell *row = rows->cells.items + first;
    /* A wide tensor's name is that of its node's anchor, a slash and the operator. */
    const char *wide = row[tensor].text, *slash = strrchr(wide, '/');
    if (!oxr_equal(row[status].text, "kept") || !slash) continue;
    const char *anchor = oxr_copy_text(arena, wide, (size_t)(slash - wide)), *label;
    OXR_NEED(anchor);
    const oxr_step *step = oxr_producer(program, oxr_map_get(&program->by_name, anchor));
    if (!step) continue;
    OXR_NEED(label = oxr_format(arena, "%s", oxr_node_label(step->node)));
    OXR_TRY(oxr_names_add_once(arena, &kept->edit.anchors, anchor));
    OXR_TRY(oxr_names_add_once(arena, &kept->labels, label));
  }
  return OXR_OK;
}

oxr_status oxr_plan_float32(oxr_fixer *self, const oxr_round *round, const oxr_feeds *feeds,
                            oxr_kept_edit *kept) {
  const oxr_program *program = round->checker.program;
  const oxr_tensor_set *inputs;
  oxr_options options = *self->evaluator.options;
  oxr_ids all = {0};
  oxr_model *wide;
  oxr_report *report;
  for (int i = 0; i < (int)program->values.count; i++) OXR_PUSH(round->arena, all, i);
  OXR_TRY(oxr_sight(&self->sightings, &self->evaluator, program, feeds, &all));
  OXR_TRY(oxr_edit_model(self, round->arena, round->edited, &kept->edit, &wide));
  if (!wide) return OXR_OK;
  OXR_TRY(oxr_set_of_feeds(round->arena, program, feeds, &inputs, self->job->error));
  options.dims.count = 0;
  oxr_status status =
      oxr_precision(wide, NULL, &inputs, 1, NULL, &options, &report, self->job->error);
  if (status) return oxr_ends_job(status) ? status : OXR_OK;
  status = anchor_kept_nodes(self->arena, program, &report->rows, kept);
  oxr_report_free(report);
  return status;
}
