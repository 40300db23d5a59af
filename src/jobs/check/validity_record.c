/* Recording a rule that is broken. */
#include "jobs/check/validity.h"
#include "os/locale.h"

enum { MOST_NODES_BLAMED = 64, LONGEST_MESSAGE = 1024 };

static oxr_status make_origin(oxr_arena *arena, const oxr_visited_node *visit,
                              const oxr_origin **result) {
  oxr_origin *origin;
  OXR_NEW(arena, origin, 1);
  *origin = (oxr_origin){.written = visit->node, .subgraph = visit->subgraph};
  *result = origin;
  return visit->holder ? make_origin(arena, visit->holder, &origin->inside) : OXR_OK;
}

static oxr_status blame_visited(oxr_validator *self, oxr_node_list *nodes) {
  if (!self->visit || nodes->count == MOST_NODES_BLAMED) return OXR_OK;
  oxr_node *node;
  OXR_NEW(self->arena, node, 1);
  *node = *self->visit->node;
  node->op_type = oxr_or_empty(node->op_type);
  OXR_TRY(make_origin(self->arena, self->visit, &node->origin));
  OXR_PUSH(self->arena, *nodes, node);
  return OXR_OK;
}

oxr_status oxr_violate(oxr_validator *self, oxr_severity severity, const char *format, ...) {
  OXR_EACH (known, *self->violations) {
    if (known->rule != format) continue;
    known->places++;
    /* The message describes the first node, so if the first occurrence had no node, add none. */
    return known->nodes.count ? blame_visited(self, &known->nodes) : OXR_OK;
  }
  char words[LONGEST_MESSAGE];
  va_list arguments;
  va_start(arguments, format);
  (void)oxr_os_vsnprintf(words, sizeof words, format, arguments);
  va_end(arguments);
  oxr_text text = {.arena = self->arena};
  if (self->function) {
    oxr_text_add(&text, "in the function '");
    oxr_text_safe(&text, self->function->name);
    oxr_text_add(&text, "', ");
  }
  oxr_text_safe(&text, words);
  oxr_violation violation = {format, severity, oxr_text_string(&text), 1};
  OXR_NEED(violation.message);
  OXR_TRY(blame_visited(self, &violation.nodes));
  OXR_PUSH(self->arena, *self->violations, violation);
  return OXR_OK;
}
