#include "tolerance/boxes.h"

#include "base/sort.h"
#include "tensor/describe.h"
#include "tolerance/loss.h"

#include <math.h>

/* The usual limit on intersection over union, both for a match and for a duplicate. */
static const double OVERLAP = 0.5;
/* A detector with no more boxes than this predicts a set, as DETR does, and so has no duplicates.
 */
enum { MOST_QUERIES = 1000 };
/* A raw detector has at least so many anchors, and a reader looks at no more than so many boxes. */
enum { FEWEST_ANCHORS = 32, MOST_BOXES = 3000, COORDINATES = 4 };

/* A tensor as `rows` boxes in each image, of `width` numbers each. */
typedef struct grid {
  const oxr_tensor *tensor;
  size_t images, rows, width;
  bool channels_first;
} grid;

static grid grid_of(const oxr_tensor *tensor, bool channels_first) {
  if (!tensor || tensor->rank < 2 || !oxr_is_real(tensor->dtype)) return (grid){0};
  size_t last = (size_t)tensor->dims[tensor->rank - 1],
         before = (size_t)tensor->dims[tensor->rank - 2];
  return (grid){tensor, tensor->count ? tensor->count / (last * before) : 0,
                channels_first ? last : before, channels_first ? before : last, channels_first};
}

/* `box` counts through all images. */
static double at(const grid *self, size_t box, size_t channel) {
  return oxr_tensor_at(self->tensor, self->channels_first
                                         ? (box / self->rows * self->width + channel) * self->rows +
                                               box % self->rows
                                         : box * self->width + channel);
}

static bool lie_within(const grid *self, size_t first, size_t end, double low, double high) {
  for (size_t box = 0; box < self->images * self->rows; box++)
    for (size_t channel = first; channel < end; channel++)
      if (at(self, box, channel) < low || at(self, box, channel) > high) return false;
  return true;
}

static bool are_whole(const grid *self, size_t channel) {
  for (size_t box = 0; box < self->images * self->rows; box++)
    if (at(self, box, channel) != floor(at(self, box, channel))) return false;
  return true;
}

/* Finds another output with a multiple of `boxes` elements, one with such a name if there is. */
static int find_partner(const oxr_program *program, const oxr_ids *values,
                        const oxr_tensor *const *tensors, size_t position, size_t boxes,
                        bool of_labels) {
  int found = -1;
  for (size_t i = 0; i < values->count; i++) {
    const oxr_tensor *tensor = tensors[i];
    const char *name = oxr_value_at(program, values->items[i])->name;
    if (i == position || !tensor || !oxr_is_real(tensor->dtype) ||
        (boxes ? !tensor->count || tensor->count % boxes : tensor->count))
      continue;
    bool is_label = tensor->count == boxes &&
                    (!oxr_is_float(tensor->dtype) || (oxr_mentions(name, "label class") &&
                                                      !oxr_mentions(name, "score prob logit")));
    if (is_label != of_labels) continue;
    if (oxr_mentions(name, "score conf prob logit label class")) return (int)i;
    if (found < 0) found = (int)i;
  }
  return found;
}

static bool find_raw_layout(const oxr_tensor *tensor, bool is_likely, oxr_reading *reading) {
  if (tensor->rank != 3) return false;
  for (int channels_first = 0; channels_first < 2; channels_first++) {
    const grid own = grid_of(tensor, channels_first);
    if (own.width <= COORDINATES || (own.rows < FEWEST_ANCHORS && !is_likely) ||
        !lie_within(&own, COORDINATES, own.width, 0, 1) ||
        (lie_within(&own, 0, COORDINATES, 0, 1) && (!is_likely || own.width > own.rows)))
      continue;
    reading->channels_first = channels_first;
    reading->layout.form =
        channels_first || own.width == COORDINATES + 1 ? OXR_CLASS_SCORES : OXR_OBJECTNESS;
    return true;
  }
  return false;
}

bool oxr_find_box_layout(const oxr_program *program, const oxr_ids *values,
                         const oxr_tensor *const *tensors, size_t position, bool is_told,
                         oxr_reading *reading) {
  const oxr_tensor *tensor = tensors[position];
  const grid own = grid_of(tensor, false);
  if (!own.tensor || !oxr_is_float(tensor->dtype)) return false;
  size_t boxes = own.images * own.rows;
  bool is_named = is_told || oxr_mentions(oxr_value_at(program, values->items[position])->name,
                                          "box dets detection"),
       suppresses = oxr_has_operator(program, "NonMaxSuppression"),
       selects = suppresses || oxr_has_operator(program, "TopK");
  oxr_box_layout *layout = &reading->layout;
  *layout = (oxr_box_layout){OXR_SEPARATE, -1, -1, true};
  if (own.width == COORDINATES && (is_named || suppresses)) {
    layout->scores = find_partner(program, values, tensors, position, boxes, false);
    layout->labels = find_partner(program, values, tensors, position, boxes, true);
    layout->is_list = selects && (layout->scores < 0 || tensors[layout->scores]->count == boxes);
    return layout->scores >= 0 || is_told;
  }
  if ((is_named || selects) && own.width == 7 && are_whole(&own, 0) && are_whole(&own, 5) &&
      lie_within(&own, 6, 7, 0, 1)) {
    layout->form = OXR_INDEXED;
    return true;
  }
  if ((is_named || selects) &&
      (own.width == 6 ? are_whole(&own, 5) : own.width == 5 && suppresses) &&
      lie_within(&own, 4, 5, -1, 1) && (is_named || suppresses || own.rows >= FEWEST_ANCHORS)) {
    layout->form = OXR_SCORE_CLASS;
    if (own.width == 5)
      layout->labels = find_partner(program, values, tensors, position, boxes, true);
    return true;
  }
  layout->is_list = false;
  return find_raw_layout(tensor, is_named, reading);
}

/* One side's outputs. */
typedef struct detector {
  const oxr_reading *reading;
  grid boxes, scores; /* `scores` is `boxes` unless they are separate */
  size_t first_score, score_count;
  const oxr_tensor *labels;
  bool has_logits, has_corners;
} detector;

static detector detector_of(const oxr_reading *reading, size_t position,
                            const oxr_tensor *const *tensors) {
  const oxr_box_layout *layout = &reading->layout;
  detector self = {reading, grid_of(tensors[position], reading->channels_first)};
  size_t count = self.boxes.images * self.boxes.rows;
  self.scores = self.boxes;
  self.first_score =
      COORDINATES + (layout->form == OXR_OBJECTNESS) + 2 * (layout->form == OXR_INDEXED);
  if (self.boxes.width < self.first_score + (layout->form != OXR_SEPARATE) || !count)
    return (detector){reading};
  self.score_count = layout->form <= OXR_OBJECTNESS ? self.boxes.width - self.first_score : 1;
  const oxr_tensor *labels = layout->labels < 0 ? NULL : tensors[layout->labels],
                   *scores = layout->scores < 0 ? NULL : tensors[layout->scores];
  if (labels && labels->count == count && oxr_is_real(labels->dtype)) self.labels = labels;
  if (layout->form != OXR_SEPARATE) return self;
  self.first_score = 0;
  self.score_count = scores && oxr_is_real(scores->dtype) ? scores->count / count : 0;
  if (self.score_count)
    self.scores =
        (grid){scores, self.boxes.images, self.boxes.rows, self.score_count,
               scores->rank && (size_t)scores->dims[scores->rank - 1] != self.score_count};
  return self;
}

/* Finds a box's best class and its score. The last of several logits stands for no object. */
static void score_box(const detector *self, size_t box, oxr_detection *found) {
  size_t classes = self->score_count - (self->has_logits && self->score_count > 1);
  found->score = self->score_count ? -INFINITY : 1;
  for (size_t i = 0; i < classes; i++) {
    double score = at(&self->scores, box, self->first_score + i);
    if (!(score > found->score)) continue;
    found->score = score;
    found->label = (double)i;
  }
  if (self->has_logits) {
    double sum = self->score_count == 1 ? exp(-found->score) : 0;
    for (size_t i = 0; i < self->score_count; i++)
      sum += exp(at(&self->scores, box, i) - found->score);
    found->score = 1 / sum;
  }
  int form = self->reading->layout.form;
  if (form == OXR_OBJECTNESS) found->score *= at(&self->boxes, box, COORDINATES);
  if (form >= OXR_SCORE_CLASS && self->boxes.width > 5) found->label = at(&self->boxes, box, 5);
  if (self->labels) found->label = oxr_tensor_at(self->labels, box);
  found->image = form == OXR_INDEXED ? (size_t)fmin(fmax(at(&self->boxes, box, 0), 0), INT32_MAX)
                                     : box / self->boxes.rows;
}

static void place_box(const detector *self, size_t box, oxr_detection *found) {
  size_t first = self->reading->layout.form == OXR_INDEXED;
  double a = at(&self->boxes, box, first), b = at(&self->boxes, box, first + 1),
         c = at(&self->boxes, box, first + 2), d = at(&self->boxes, box, first + 3);
  found->left = self->has_corners ? a : a - c / 2;
  found->top = self->has_corners ? b : b - d / 2;
  found->right = self->has_corners ? c : a + c / 2;
  found->bottom = self->has_corners ? d : b + d / 2;
}

/* Boxes are two corners, or else a centre and a size. */
static bool has_corners(const detector *self) {
  size_t first = self->reading->layout.form == OXR_INDEXED;
  for (size_t box = 0; box < self->boxes.images * self->boxes.rows; box++)
    for (size_t side = first; side < first + 2; side++)
      if (at(&self->boxes, box, side + 2) < at(&self->boxes, box, side)) return false;
  return true;
}

static double overlap(const oxr_detection *a, const oxr_detection *b) {
  if (a->image != b->image || a->label != b->label) return 0;
  if (a->left == b->left && a->top == b->top && a->right == b->right && a->bottom == b->bottom)
    return 1;
  double shared = fmax(fmin(a->right, b->right) - fmax(a->left, b->left), 0) *
                  fmax(fmin(a->bottom, b->bottom) - fmax(a->top, b->top), 0);
  double both = (a->right - a->left) * (a->bottom - a->top) +
                (b->right - b->left) * (b->bottom - b->top) - shared;
  return both > 0 && !isnan(a->left + a->top + b->left + b->top) ? shared / both : 0;
}

static int best_first(const void *left, const void *right) {
  const oxr_detection *a = left, *b = right;
  return a->score != b->score ? (a->score < b->score) - (a->score > b->score)
                              : (a->order > b->order) - (a->order < b->order);
}

static oxr_status detect(oxr_arena *arena, const detector *self, oxr_detections *found) {
  *found = (oxr_detections){0};
  for (size_t box = 0; box < self->boxes.images * self->boxes.rows; box++) {
    oxr_detection one = {.order = box};
    score_box(self, box, &one);
    if (!(one.score > self->reading->threshold)) continue;
    place_box(self, box, &one);
    OXR_PUSH(arena, *found, one);
  }
  oxr_sort(found->items, found->count, sizeof *found->items, best_first);
  size_t kept = 0;
  bool is_set =
      self->reading->layout.is_list || (self->has_logits && self->boxes.rows <= MOST_QUERIES);
  for (size_t i = 0; i < OXR_MIN(found->count, MOST_BOXES); i++) {
    bool is_duplicate = false;
    for (size_t k = 0; !is_set && !is_duplicate && k < kept; k++)
      is_duplicate = overlap(&found->items[k], &found->items[i]) > OVERLAP;
    if (!is_duplicate) found->items[kept++] = found->items[i];
  }
  found->count = kept;
  return OXR_OK;
}

oxr_status oxr_detect(oxr_arena *arena, const oxr_reading *reading, size_t position,
                      const oxr_tensor *const *expected, const oxr_tensor *const *got,
                      oxr_detections *right, oxr_detections *own) {
  detector sides[] = {detector_of(reading, position, expected),
                      detector_of(reading, position, got)};
  sides[1].has_corners = sides[0].has_corners = reading->layout.is_list || has_corners(&sides[0]);
  if (reading->layout.form == OXR_SEPARATE && !reading->layout.is_list && sides[0].score_count) {
    const oxr_summary scores = oxr_summarize(sides[0].scores.tensor);
    sides[0].has_logits = scores.min < 0 || scores.max > 1;
    sides[1].has_logits = sides[0].has_logits && sides[1].score_count;
  }
  OXR_TRY(detect(arena, &sides[0], right));
  return detect(arena, &sides[1], own);
}

oxr_status oxr_match_boxes(oxr_arena *arena, const oxr_detections *right, const oxr_detections *own,
                           size_t *pairs) {
  bool *taken;
  OXR_NEW(arena, taken, own->count);
  *pairs = 0;
  OXR_EACH (box, *right) {
    size_t best = own->count;
    double most = 0;
    for (size_t i = 0; i < own->count; i++) {
      double shared = taken[i] ? 0 : overlap(box, &own->items[i]);
      if (shared < OVERLAP || shared <= most) continue;
      most = shared;
      best = i;
    }
    if (best == own->count) continue;
    taken[best] = true;
    ++*pairs;
  }
  return OXR_OK;
}
