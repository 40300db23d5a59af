#include "findings/report.h"

#include "base/output.h"
#include "os/file.h"

#include <stdlib.h>

oxr_status oxr_add_section(oxr_report *report, oxr_section section, oxr_table **table) {
  oxr_section *added;
  OXR_NEW(&report->arena, added, 1);
  *added = section;
  *table = &added->table;
  OXR_PUSH(&report->arena, report->sections, added);
  return OXR_OK;
}

const char *oxr_keep(oxr_report *report, const char *text) {
  const char *copy = text ? oxr_copy_text(&report->arena, text, strlen(text)) : NULL;
  report->lacks_memory |= text && !copy;
  return copy;
}

const char *oxr_keep_text(oxr_report *report, oxr_text *text) {
  const char *copy = oxr_keep(report, oxr_text_string(text));
  report->lacks_memory |= !copy;
  text->size = 0;
  return copy;
}

oxr_status oxr_add_row(oxr_report *report, oxr_table *table, const oxr_cell *cells) {
  for (size_t i = 0; i < table->width; i++) OXR_PUSH(&report->arena, table->cells, cells[i]);
  return OXR_OK;
}

oxr_status oxr_add_remark(oxr_report *report, const char *remark) {
  return remark ? oxr_names_add_once(&report->arena, &report->remarks, remark) : OXR_NO_MEMORY;
}

static void free_report(void *report) { oxr_arena_free(&((oxr_report *)report)->arena); }

oxr_status oxr_report_in(oxr_arena *arena, oxr_report **report) {
  OXR_NEW(arena, *report, 1);
  return oxr_defer(arena, free_report, *report);
}

const char *oxr_repro_folder(oxr_report *report, const char *root, size_t finding) {
  return oxr_format(&report->arena, "%s%sfault-%zu", root, oxr_ends_with(root, "/") ? "" : "/",
                    finding + 1);
}

oxr_status oxr_prepare_repro_folder(oxr_arena *arena, const oxr_sources *sources,
                                    const char *folder, oxr_error *error) {
  static const char *const FILES[] = {
      "reference.onnx", "reference.onnx.data", "candidate.onnx",  "candidate.onnx.data",
      "repro.json",     "model.onnx",          "model.onnx.data", "expected.npz",
      "repro.py",       "inputs.npz"};
  const char *paths[OXR_COUNT(FILES)];
  bool is_reproducer = false;
  for (size_t i = 0; i < OXR_COUNT(FILES); i++) {
    OXR_NEED(paths[i] = oxr_format(arena, "%s/%s", folder, FILES[i]));
    OXR_TRY(oxr_spare_sources(sources, paths[i], error));
    is_reproducer |= oxr_among(FILES[i], "repro.json repro.py") && oxr_os_exists(paths[i]);
  }
  for (size_t i = 0; is_reproducer && i < OXR_COUNT(FILES); i++) oxr_os_remove_file(paths[i]);
  return oxr_make_folder(arena, folder, error);
}

oxr_status oxr_set_repro(oxr_report *report, size_t finding, const char *folder) {
  report->findings.items[finding].repro = folder;
  if (folder) return OXR_OK;
  return oxr_add_remark(
      report, oxr_format(&report->arena,
                         "fault %zu has no reproducer: no smaller model was found to show it",
                         finding + 1));
}

oxr_status oxr_blame_nodes(oxr_arena *arena, const oxr_node_list *nodes, oxr_finding *finding) {
  oxr_names labels = {0}, tensors = {0};
  oxr_provenance provenance = {0};
  OXR_EACH (node, *nodes) {
    OXR_TRY(oxr_names_add_once(arena, &labels, oxr_node_label(*node)));
    OXR_EACH (output, (*node)->origin->written->outputs)
      if (**output) OXR_TRY(oxr_names_add_once(arena, &tensors, *output));
    for (const oxr_origin *origin = (*node)->origin; origin; origin = origin->inside)
      OXR_TRY(oxr_read_provenance(arena, origin->written, &provenance));
  }
  OXR_PUSH(arena, labels, NULL);
  OXR_PUSH(arena, tensors, NULL);
  finding->nodes = labels.items;
  finding->tensors = tensors.items;
  finding->module = provenance.module;
  finding->source = provenance.source;
  finding->torch_op = provenance.torch_op;
  if (nodes->count) OXR_NEED(finding->op_type = oxr_format(arena, "%s", nodes->items[0]->op_type));
  return OXR_OK;
}

void oxr_text_node(oxr_text *text, const oxr_node *node) {
  oxr_text_add(text, "node '");
  oxr_text_safe(text, oxr_node_label(node));
  oxr_text_add(text, "' (");
  oxr_text_safe(text, node->op_type);
  oxr_text_add(text, ")");
}

void oxr_text_surroundings(oxr_text *text, const oxr_node *node) {
  for (const oxr_origin *origin = node->origin; origin->inside; origin = origin->inside) {
    oxr_text_add(text, origin == node->origin ? " (in the " : ", in the ");
    oxr_text_safe(text, origin->subgraph ? origin->subgraph : "function");
    oxr_text_add(text, " of ");
    oxr_text_node(text, origin->inside->written);
    if (!origin->inside->inside) oxr_text_add(text, ")");
  }
}

oxr_verdict oxr_report_verdict(const oxr_report *report) { return report->verdict; }

const oxr_finding *oxr_report_finding(const oxr_report *report, size_t index) {
  return index < report->findings.count ? &report->findings.items[index] : NULL;
}

const oxr_tensor_set *oxr_report_tensors(const oxr_report *report) { return report->tensors; }

void oxr_report_free(oxr_report *report) {
  if (report) oxr_arena_free(&report->arena);
  free(report);
}
