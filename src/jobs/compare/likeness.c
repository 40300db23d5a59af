#include "jobs/compare/likeness.h"

/* The points that each piece of evidence gives. */
enum {
  SAME_LABEL = 8,
  OTHER_WEIGHTS = 4,
  OTHER_ATTRIBUTES = 3,
  OTHER_OPERATOR = 0,
  SAME_WIRE = 7,
  NEAR_WIRE = 4, /* at another position, or with one new node in between */
  CROSSED_WIRE = -4,
  /* Each vertex derives from weights that the other model has too, but elsewhere. */
  CROSSED_LINEAGE = -6,
  /* When one of several identical layers is skipped, the rest have equal ancestors but different
   * descendants. */
  SAME_DESCENDANTS = 2,
  /* Rewiring a node to an earlier layer gives that layer two equal readers. The original one is the
   * one whose result is now unused. */
  ORPHANED = 9,
  /* Repeated layers all have the same surroundings, so a pair that follows unambiguously from a
   * neighbour outranks every other. */
  BEYOND_DOUBT = 64
};

/* Keeps the work on a Concat of thousands, or on a mask that every layer reads, constant. */
enum { MOST_WIRES_WEIGHED = 16 };

static const oxr_wires *wires_of(const oxr_vertex *vertex, bool upwards) {
  return upwards ? &vertex->operands : &vertex->readers;
}

static bool reads(const oxr_vertex *reader, int source, int position) {
  return (size_t)position < reader->operands.count &&
         reader->operands.items[position].vertex == source;
}

static bool reads_anywhere(const oxr_vertex *reader, int source) {
  for (int i = 0; i < MOST_WIRES_WEIGHED; i++)
    if (reads(reader, source, i)) return true;
  return false;
}

/* Scores one wire: whether a neighbour's partner is connected to `counterpart` at the same
 * `position`, nearly so, or not at all. */
static int weigh_wire(const oxr_diagram *other, int partner, int counterpart, int position,
                      bool upwards) {
  const oxr_vertex *vertices = other->vertices.items,
                   *reader = &vertices[upwards ? counterpart : partner];
  int source = upwards ? partner : counterpart;
  if (reads(reader, source, position)) return SAME_WIRE;
  if (reads_anywhere(reader, source)) return NEAR_WIRE;
  int between =
      (size_t)position < reader->operands.count ? reader->operands.items[position].vertex : -1;
  return between >= 0 && vertices[between].partner < 0 && reads_anywhere(&vertices[between], source)
             ? NEAR_WIRE
             : CROSSED_WIRE;
}

/* Whether the source has another unmatched reader that is just like `reader`. */
static bool has_equal_reader(const oxr_vertex *vertices, int source, int reader) {
  const oxr_wires *readers = &vertices[source].readers;
  for (size_t i = 0; i < readers->count && i < MOST_WIRES_WEIGHED; i++) {
    const oxr_vertex *other = &vertices[readers->items[i].vertex];
    if (other != &vertices[reader] && other->partner < 0 && other->label == vertices[reader].label)
      return true;
  }
  return readers->count > MOST_WIRES_WEIGHED;
}

typedef struct evidence {
  int points;
  bool decisive, contradicted;
} evidence;

static evidence weigh_neighbours(const oxr_diagram sides[2], const int pair[2], bool upwards) {
  int gains[2] = {0}, losses[2] = {0};
  evidence found = {0};
  for (int side = 0; side < 2; side++) {
    const oxr_vertex *vertices = sides[side].vertices.items, *others = sides[!side].vertices.items;
    const oxr_wires *wires = wires_of(&vertices[pair[side]], upwards);
    for (int i = 0; (size_t)i < wires->count && i < MOST_WIRES_WEIGHED; i++) {
      int neighbour = wires->items[i].vertex,
          partner = neighbour < 0 ? -1 : vertices[neighbour].partner;
      if (partner < 0) continue;
      int points = weigh_wire(&sides[!side], partner, pair[!side],
                              upwards ? i : wires->items[i].slot, upwards);
      (points > 0 ? gains : losses)[side] += points;
      found.contradicted |= points != SAME_WIRE;
      if (points != SAME_WIRE || found.decisive) continue;
      /* Rewiring a reader leaves its new source with one reader too many, so the counts must
       * agree. */
      found.decisive = upwards ? !has_equal_reader(vertices, neighbour, pair[side]) &&
                                     !has_equal_reader(others, partner, pair[!side])
                               : wires->count == others[pair[!side]].readers.count;
    }
  }
  found.points = OXR_MIN(OXR_MAX(gains[0], gains[1]), 2 * SAME_WIRE) +
                 OXR_MAX(OXR_MIN(losses[0], losses[1]), 2 * CROSSED_WIRE);
  return found;
}

int oxr_likeness(const oxr_diagram sides[2], int a, int b) {
  const oxr_vertex *x = &sides[0].vertices.items[a], *y = &sides[1].vertices.items[b];
  bool same_operator = x->operation == y->operation;
  if (x->kind != y->kind || (x->kind != OXR_NODE_VERTEX && !same_operator)) return 0;
  evidence up = weigh_neighbours(sides, (const int[]){a, b}, true),
           down = weigh_neighbours(sides, (const int[]){a, b}, false);
  /* One operator replaces another only in the very same place. */
  if (!same_operator &&
      ((up.points < SAME_WIRE && x->above[OXR_WITHIN_2] != y->above[OXR_WITHIN_2]) ||
       (down.points < SAME_WIRE && x->below[OXR_WITHIN_2] != y->below[OXR_WITHIN_2])))
    return 0;
  int points = up.points + down.points;
  points += x->label == y->label       ? SAME_LABEL
            : x->setting == y->setting ? OTHER_WEIGHTS
            : same_operator            ? OTHER_ATTRIBUTES
                                       : OTHER_OPERATOR;
  /* A hash of 0 means no ancestors or descendants, and sharing that is no evidence. */
  for (int reach = 0; reach < OXR_REACHES; reach++)
    points += (x->above[reach] && x->above[reach] == y->above[reach]) +
              (x->below[reach] && x->below[reach] == y->below[reach]);
  if (x->readers.count && x->below[OXR_WHOLE_GRAPH] == y->below[OXR_WHOLE_GRAPH])
    points += SAME_DESCENDANTS;
  if (x->is_live != y->is_live && x->label == y->label && up.points >= SAME_WIRE)
    points += ORPHANED;
  if (x->lineage != y->lineage && x->lineage_shared && y->lineage_shared &&
      down.points + up.points < 2 * SAME_WIRE)
    points += CROSSED_LINEAGE;
  else if (x->label == y->label && (up.decisive || down.decisive) && !up.contradicted &&
           !down.contradicted)
    points += BEYOND_DOUBT;
  return OXR_MAX(OXR_MIN(points, OXR_BEST_LIKENESS), 0);
}
