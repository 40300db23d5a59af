/* A report for a person: the verdict first, and one screen unless all is asked for. */
#include "report/render.h"
#include "report/table.h"
#include "tensor/describe.h"

#include <math.h>

enum {
  NOTES_SHOWN = 10,
  NOTES_BESIDE_FAULTS = 3,
  OUTPUTS_SHOWN = 3,
  TENSORS_SHOWN = 14,
  LINES_SHOWN = 6,
  NAMES_SHOWN = 4
};

static const char RED[] = "1;31", GREEN[] = "1;32", YELLOW[] = "1;33", BOLD[] = "1";

typedef struct page {
  oxr_text *text;
  const oxr_report *report;
  bool all, colour, shortened;
} page;

static void add_styled(const page *self, const char *style, const char *string) {
  if (self->colour) oxr_text_add(self->text, "\033[%sm", style);
  oxr_text_safe(self->text, string);
  if (self->colour) oxr_text_add(self->text, "\033[0m");
}

/* How many of `count` items to show. */
static size_t room_for(page *self, size_t count, size_t most) {
  if (self->all || count <= most) return count;
  self->shortened = true;
  return most;
}

static void add_paragraph(oxr_text *text, const char *first_indent, const char *indent,
                          const char *lines) {
  for (const char *lead = first_indent; *lines; lead = indent) {
    size_t length = strcspn(lines, "\n");
    oxr_text_add(text, "%s", lead);
    oxr_text_safe_bytes(text, lines, length);
    oxr_text_add(text, "\n");
    lines += length + (lines[length] != '\0');
  }
}

static void add_names(page *self, const char *const *names) {
  size_t count = 0;
  while (names[count]) count++;
  size_t shown = room_for(self, count, NAMES_SHOWN);
  for (size_t i = 0; i < shown; i++) {
    if (i) oxr_text_add(self->text, ", ");
    oxr_text_safe(self->text, names[i]);
  }
  if (shown < count) oxr_text_add(self->text, " and %zu more", count - shown);
}

/* The line that says where in PyTorch it is, unless the message does. */
static void add_place(oxr_text *text, const oxr_finding *finding) {
  if (!finding->module && (!finding->source || strstr(finding->message, finding->source))) return;
  oxr_text_add(text, finding->torch_op ? "    " : "   ");
  oxr_text_safe(text, finding->torch_op);
  if (finding->module) oxr_text_add(text, " in ");
  oxr_text_safe(text, finding->module);
  if (finding->source) oxr_text_add(text, " at ");
  oxr_text_safe(text, finding->source);
  oxr_text_add(text, "\n");
}

static void add_fault(page *self, size_t number, const oxr_finding *finding) {
  oxr_text *text = self->text;
  oxr_text_add(text, "\n%2zu. ", number);
  add_styled(self, BOLD, finding->nodes[0] ? finding->nodes[0] : "the model");
  if (finding->nodes[0]) {
    oxr_text_add(text, " (");
    oxr_text_safe(text, finding->op_type);
    oxr_text_add(text, ")");
    if (finding->nodes[1]) {
      oxr_text_add(text, " with ");
      add_names(self, finding->nodes + 1);
    } else if (finding->tensors[0] && !oxr_equal(finding->tensors[0], finding->nodes[0])) {
      oxr_text_add(text, " -> ");
      add_names(self, finding->tensors);
    }
  }
  oxr_text_add(text, "\n");
  add_paragraph(text, "    ", "      ", finding->message);
  add_place(text, finding);
  if (isfinite(finding->error) && finding->error > 0) {
    oxr_text_add(text, "    relative error %.2g here", finding->error);
    if (isfinite(finding->effect)) oxr_text_add(text, ", %.2g in the outputs", finding->effect);
    oxr_text_add(text, "\n");
  }
  if (finding->repro) add_paragraph(text, "    reproducer: ", "", finding->repro);
}

static void add_notes(page *self, size_t first, size_t most) {
  static const oxr_column COLUMNS[] = {{"error", true}, {"cause"}, {"module"}, {"node"}};
  size_t count = self->report->findings.count - first;
  oxr_table table = {
      COLUMNS,
      OXR_COUNT(COLUMNS),
      {oxr_allocate(self->text->arena, count, sizeof(oxr_cell[OXR_COUNT(COLUMNS)])), 0, 0}};
  if (!table.cells.items) self->text->status = OXR_NO_MEMORY;
  if (!count || !table.cells.items) return;
  for (const oxr_finding *note = self->report->findings.items + first;
       table.cells.count < count * table.width; note++) {
    /* TorchScript's node names spell out the module already. */
    bool redundant = note->nodes[0] && *note->nodes[0] == '/';
    const oxr_cell row[] = {
        {.number = note->error}, {note->kind}, {redundant ? NULL : note->module}, {note->nodes[0]}};
    memcpy(table.cells.items + table.cells.count, row, sizeof row);
    table.cells.count += table.width;
  }
  oxr_text_add(self->text, "\nExpected loss, by the relative error that each node adds:\n");
  oxr_table_text(self->text, &table, "  ", room_for(self, count, most));
}

static void add_tensors(page *self) {
  const oxr_tensor_set *set = self->report->tensors;
  size_t shown = room_for(self, set->entries.count, TENSORS_SHOWN);
  for (const oxr_named_tensor *entry = set->entries.items;
       shown && entry < set->entries.items + shown; entry++) {
    const oxr_tensor *tensor = entry->tensor;
    add_styled(self, BOLD, entry->name);
    oxr_text_add(self->text, ": ");
    oxr_text_tensor(self->text, tensor);
    if (tensor->count > OXR_TINY_TENSOR && oxr_is_real(tensor->dtype) &&
        shown <= TENSORS_SHOWN / 2) {
      oxr_text_add(self->text, "\n  ");
      oxr_text_values(self->text, tensor, OXR_TINY_TENSOR - 2);
    }
    oxr_text_add(self->text, "\n");
  }
  if (shown < set->entries.count)
    oxr_text_add(self->text, "and %zu more\n", set->entries.count - shown);
}

static void add_lines(page *self, const char *title, const oxr_names *lines) {
  size_t shown = room_for(self, lines->count, LINES_SHOWN);
  if (shown) oxr_text_add(self->text, "\n%s\n", title);
  for (size_t i = 0; i < shown; i++) add_paragraph(self->text, "  ", "    ", lines->items[i]);
  if (shown < lines->count) oxr_text_add(self->text, "  and %zu more\n", lines->count - shown);
}

/* The findings of a job that has no reference; notes are in lines, with no error to rank them. */
static void add_folded(page *self, size_t first, size_t end, size_t most) {
  const oxr_report *report = self->report;
  size_t lines = 0;
  for (size_t i = first; i < end; i++) {
    const oxr_finding *finding = &report->findings.items[i];
    const char *repeats = self->all ? "" : report->repeats.items[i];
    self->shortened |= !repeats;
    if (!repeats) continue;
    lines++;
    if (room_for(self, lines, most) < lines) continue;
    if (finding->is_fault && finding->nodes[0]) {
      add_fault(self, lines, finding);
    } else if (finding->is_fault) {
      oxr_text_add(self->text, "\n%2zu.", lines);
      add_paragraph(self->text, " ", "      ", finding->message);
    } else {
      if (lines == 1) oxr_text_add(self->text, "\nNotes:\n");
      add_paragraph(self->text, "  ", "    ", finding->message);
    }
    if (!finding->nodes[0]) add_place(self->text, finding);
    add_paragraph(self->text, "    ", "", repeats);
  }
  if (!self->all && lines > most)
    oxr_text_add(self->text, "%s    and %zu more\n",
                 report->findings.items[first].is_fault ? "\n" : "", lines - most);
}

static void add_sections(page *self) {
  OXR_EACH (each, self->report->sections) {
    const oxr_section *section = *each;
    const oxr_table *table = &section->table;
    if (!section->title || !table->cells.count) continue;
    oxr_text_add(self->text, "\n");
    add_paragraph(self->text, "", "", section->title);
    oxr_table_text(self->text, table, *section->title ? "  " : "",
                   room_for(self, table->cells.count / table->width, section->shown));
  }
}

static void add_coverage(const page *self) {
  const oxr_report *report = self->report;
  oxr_text *text = self->text;
  bool compares = report->type == OXR_SBS_REPORT && report->rows.width;
  if (compares || report->inputs_tried || self->shortened) oxr_text_add(text, "\n");
  if (compares && report->total && report->proved == report->total &&
      report->verdict == OXR_VERDICT_OK)
    oxr_text_add(text, "Every node is the reference's own, so the two are equal on every input.\n");
  else if (compares && report->proved && report->proved < report->total)
    oxr_text_add(text,
                 "Proved %zu node%s equal on every input, and tried the rest on %zu input%s.\n",
                 report->proved, oxr_plural(report->proved), report->inputs_tried,
                 oxr_plural(report->inputs_tried));
  else if (report->inputs_tried)
    oxr_text_add(text, "Tried %zu input%s.\n", report->inputs_tried,
                 oxr_plural(report->inputs_tried));
  if (compares) {
    oxr_text_add(text, "Compared %zu of %zu node%s with ", report->compared, report->total,
                 oxr_plural(report->total));
    oxr_text_safe(text, report->runtime);
    oxr_text_add(text, self->all ? ".\n" : ". --all shows every tensor.\n");
  } else if (report->type == OXR_SBS_OUTPUTS_REPORT) {
    oxr_text_add(text, "%sCompared the outputs alone, with ", self->shortened ? "" : "\n");
    oxr_text_safe(text, report->runtime);
    oxr_text_add(text, ".\n");
  } else if (self->shortened) {
    oxr_text_add(text, "--all shows the rest.\n");
  }
}

void oxr_report_text(oxr_text *text, const oxr_report *report, unsigned flags) {
  static const char *const COLOURS[] = {GREEN, RED, YELLOW};
  const oxr_report_style *style = oxr_style_of(report);
  page self = {text, report, flags & OXR_RENDER_ALL, flags & OXR_RENDER_COLOUR, false};
  if (report->summary) {
    const char *word = oxr_heading_of(report);
    if (*word) add_styled(&self, COLOURS[report->verdict], word);
    add_paragraph(text, *word ? ": " : "", "", report->summary);
  }
  add_lines(&self, "Answers (--read-as changes how an output is read):", &report->answers);
  size_t faults = 0;
  while (faults < report->findings.count && report->findings.items[faults].is_fault) faults++;
  if (style->ranks_notes) {
    size_t shown = room_for(&self, faults, style->faults_shown);
    for (size_t i = 0; i < shown; i++) add_fault(&self, i + 1, &report->findings.items[i]);
    if (shown < faults)
      oxr_text_add(text, "\n    and %zu more fault%s\n", faults - shown,
                   oxr_plural(faults - shown));
    size_t losses = faults;
    while (losses < report->findings.count && isnan(report->findings.items[losses].error)) losses++;
    add_folded(&self, faults, losses, NOTES_SHOWN);
    add_notes(&self, losses, faults || report->answers.count ? NOTES_BESIDE_FAULTS : NOTES_SHOWN);
  } else {
    add_folded(&self, 0, faults, style->faults_shown);
    add_folded(&self, faults, report->findings.count,
               style->rows_are_extra && faults ? NOTES_BESIDE_FAULTS : NOTES_SHOWN);
  }
  add_sections(&self);
  if (faults && report->tensors->entries.count) oxr_text_add(text, "\n");
  add_tensors(&self);

  const oxr_table *outputs = &report->outputs;
  if (outputs->cells.count) {
    oxr_text_add(text, "\nOutputs, the furthest from the reference first:\n");
    oxr_table_text(text, outputs, "  ",
                   room_for(&self, outputs->cells.count / outputs->width, OUTPUTS_SHOWN));
  }
  add_lines(&self, "Remarks:", &report->remarks.texts);
  add_lines(&self, "Your data:", &report->preparation);
  add_lines(&self,
            "Generated inputs (--inputs, --dim and --seed change them):", &report->assumptions);
  if (style->rows_are_extra && self.all && report->rows.width) {
    oxr_text_add(text, "\n");
    oxr_table_text(text, &report->rows, "", SIZE_MAX);
  }
  add_coverage(&self);
}
