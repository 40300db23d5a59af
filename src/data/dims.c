/* Choosing sizes for free dimensions. Each has a meaning, and dimensions of one meaning start at
 * one size even where the exporter gave them different names. */
#include "data/generate.h"
#include "model/describe.h"

#include <inttypes.h>

/* Image classifiers are trained at 224, a side of 32 can be halved five times, and 16,000 samples
 * are a second of speech. */
enum { USUAL_PHOTO_SIDE = 224, USUAL_MAP_SIDE = 32, USUAL_SAMPLES = 16000 };

/* This is 16 GB of float32; more is surely a mistyped --dim. */
static const size_t MOST_ELEMENTS = (size_t)1 << 32;

static const char LENGTH_WORDS[] = "seq len time step token frame past cache";

typedef struct solver {
  oxr_generator *generator;
  oxr_free_dims symbols;
  int64_t sizes[OXR_MEANINGS]; /* -1 until something settles it */
  oxr_status status;
} solver;

static const oxr_dim *dim_of(const oxr_input_plan *plan, size_t axis) {
  static const oxr_dim free_dim;
  return plan->declared ? &plan->declared->dims.items[axis] : &free_dim;
}

/* Returns the size that either model or the user's tensor fixes, or -1. */
static int64_t fixed_size(const oxr_input_plan *plan, size_t axis) {
  if (plan->given) return plan->given->dims[axis];
  if (oxr_dim_is_fixed(dim_of(plan, axis))) return dim_of(plan, axis)->size;
  const oxr_declared_shape *other = plan->also_declared;
  return other && other->dims.count == plan->dims.count &&
                 oxr_dim_is_fixed(&other->dims.items[axis])
             ? other->dims.items[axis].size
             : -1;
}

static oxr_meaning meaning_of(const solver *self, const oxr_input_plan *plan, size_t axis) {
  size_t rank = plan->dims.count;
  const char *name = dim_of(plan, axis)->symbol;
  bool long_axis = oxr_mentions(name, LENGTH_WORDS), floats = oxr_is_float(plan->dtype);
  if (oxr_mentions(name, "batch")) return OXR_BATCH;
  /* A recurrent layer's state is [directions, batch, hidden]. */
  if (rank == 3 && axis == 1 && floats && !long_axis && plan->role == OXR_ROLE_DATA &&
      oxr_dim_is_fixed(dim_of(plan, 0)) && oxr_is_state(plan->name))
    return OXR_BATCH;
  if (plan->role == OXR_ROLE_CACHE || plan->role == OXR_ROLE_ENCODER_CACHE) {
    if (axis == (rank == 5) && !long_axis) return OXR_BATCH;
    return plan->role == OXR_ROLE_CACHE ? OXR_PAST : OXR_SEQUENCE;
  }
  if (axis == 0 && (rank > 1 ? !long_axis : plan->role == OXR_ROLE_LENGTHS)) return OXR_BATCH;
  if (plan->role == OXR_ROLE_MASK && axis == rank - 1 && self->generator->has_cache) {
    /* In an encoder-decoder model, a mask may be the encoder's, which does not cover the cache. */
    bool two_sided = false;
    OXR_EACH (other, self->generator->plans)
      two_sided |=
          other->role == OXR_ROLE_ENCODER_CACHE || oxr_mentions(other->name, "decoder_input");
    if (!two_sided || oxr_mentions(plan->name, "decoder")) return OXR_TOTAL;
  }
  if (oxr_mentions(plan->name, "pixel image img") && rank >= 3 && !long_axis) return OXR_PHOTO_SIDE;
  if (floats && rank >= 4 && !long_axis && plan->role == OXR_ROLE_DATA)
    return fixed_size(plan, 1) == 3 ? OXR_PHOTO_SIDE : OXR_MAP_SIDE;
  return floats && rank <= 2 &&
                 (oxr_mentions(plan->name, "input_values audio wav") ||
                  oxr_mentions(name, "sample"))
             ? OXR_SAMPLES
             : OXR_SEQUENCE;
}

static oxr_free_dim *find_symbol(const solver *self, const char *name, size_t length) {
  OXR_EACH (known, self->symbols)
    if (strlen(known->name) == length && strncmp(known->name, name, length) == 0) return known;
  return NULL;
}

static oxr_status add_symbol(solver *self, const char *name, size_t length, oxr_meaning what) {
  if (find_symbol(self, name, length)) return OXR_OK;
  oxr_free_dim added = {oxr_copy_text(self->generator->arena, name, length), what, -1, -1};
  OXR_NEED(added.name);
  OXR_PUSH(self->generator->arena, self->symbols, added);
  return OXR_OK;
}

/* Returns a dimension's name, which is INPUT.AXIS if it has none. NULL when out of memory. */
static const char *symbol_name(const solver *self, const oxr_input_plan *plan, size_t axis) {
  const char *name = dim_of(plan, axis)->symbol;
  return oxr_blank(name) || oxr_equal(name, "?")
             ? oxr_format(self->generator->arena, "%s.%zu", plan->name, axis)
             : name;
}

static int64_t declare_operand(void *context, const char *name, size_t length) {
  solver *self = context;
  if (!self->status) self->status = add_symbol(self, name, length, OXR_SEQUENCE);
  return 1;
}

static int64_t size_of_operand(void *context, const char *name, size_t length) {
  const oxr_free_dim *operand = find_symbol(context, name, length);
  return operand ? operand->size : -1;
}

static oxr_status collect(solver *self, const oxr_input_plan *plan) {
  for (size_t axis = 0; axis < plan->dims.count; axis++) {
    oxr_meaning what = meaning_of(self, plan, axis);
    int64_t size = fixed_size(plan, axis);
    if (oxr_dim_is_fixed(dim_of(plan, axis))) {
      bool tokens = plan->dims.count == 2 && !oxr_is_float(plan->dtype);
      if (tokens || (what == OXR_PAST && axis == plan->dims.count - 2)) self->sizes[what] = size;
      continue;
    }
    const char *name = symbol_name(self, plan, axis);
    OXR_NEED(name);
    OXR_TRY(add_symbol(self, name, strlen(name), what));
    int64_t forced =
        oxr_size_from_weights(self->generator->program, plan->value, axis, plan->dims.count);
    oxr_free_dim *own = find_symbol(self, name, strlen(name));
    if (size >= 0 || forced > 0) own->size = size >= 0 ? size : forced;
    own->is_dictated |= forced > 0;
    if (plan->given && self->sizes[what] < 0) self->sizes[what] = size;
    own->is_narrowed |= size >= 0 && !plan->given;
    own->is_derived |= !plan->declared || plan->given;
    own->is_named = name == dim_of(plan, axis)->symbol;
    if (own->value >= 0) continue;
    own->value = plan->value;
    own->axis = axis;
    own->follows = plan->role != OXR_ROLE_DATA;
  }
  return OXR_OK;
}

static void give_size(solver *self, oxr_free_dim *dim, int64_t size) {
  dim->size = self->sizes[dim->meaning] = size;
  dim->is_given = true;
}

static oxr_status give_shape(solver *self, const oxr_input_plan *plan, const oxr_integers *shape) {
  const oxr_generator *generator = self->generator;
  bool fits = shape->count == plan->dims.count;
  for (size_t axis = 0; fits && axis < shape->count; axis++) {
    const char *name = symbol_name(self, plan, axis);
    OXR_NEED(name);
    if (oxr_dim_is_fixed(dim_of(plan, axis)))
      fits = dim_of(plan, axis)->size == shape->items[axis];
    else
      give_size(self, find_symbol(self, name, strlen(name)), shape->items[axis]);
  }
  if (fits) return OXR_OK;
  oxr_text text = {.arena = generator->arena};
  oxr_text_declared_type(&text, oxr_value_at(generator->program, plan->value)->declared);
  OXR_NEED(oxr_text_string(&text));
  return OXR_FAIL(generator->job->error, OXR_INVALID,
                  "%s: --dim gives '%s' a shape that does not fit its %s",
                  generator->program->flat->model->label, plan->name, text.data);
}

static oxr_status apply_user_sizes(solver *self) {
  const oxr_generator *generator = self->generator;
  OXR_EACH (dim, generator->job->options->dims) {
    oxr_free_dim *named = find_symbol(self, dim->name, strlen(dim->name));
    const oxr_input_plan *input = NULL;
    OXR_EACH (plan, generator->plans)
      if (dim->shape && oxr_equal(plan->name, dim->name)) input = plan;
    if (named && dim->size >= 0) {
      give_size(self, named, dim->size);
      continue;
    }
    if (input) {
      OXR_TRY(give_shape(self, input, dim->shape));
      continue;
    }
    if (dim->size < 0)
      return OXR_FAIL(generator->job->error, OXR_INVALID,
                      "%s: --dim %s gives a whole shape, but names no input of it",
                      generator->program->flat->model->label, dim->name);
    oxr_text known = {.arena = generator->arena};
    oxr_text_add(&known,
                 self->symbols.count ? "its free dimensions are" : "its inputs have fixed shapes");
    OXR_EACH (other, self->symbols)
      oxr_text_add(&known, "%s %s", other == self->symbols.items ? "" : ",", other->name);
    OXR_NEED(oxr_text_string(&known));
    return OXR_FAIL(generator->job->error, OXR_INVALID, "%s: --dim %s names no dimension of it; %s",
                    generator->program->flat->model->label, dim->name, known.data);
  }
  return OXR_OK;
}

static void settle_meanings(solver *self) {
  oxr_recipe *recipe = &self->generator->sizes;
  int64_t *sizes = self->sizes;
  if (!self->generator->has_cache) sizes[OXR_PAST] = 0;
  if (sizes[OXR_TOTAL] >= 0 && sizes[OXR_SEQUENCE] < 0)
    sizes[OXR_SEQUENCE] = sizes[OXR_PAST] >= 0 && sizes[OXR_PAST] < sizes[OXR_TOTAL]
                              ? sizes[OXR_TOTAL] - sizes[OXR_PAST]
                              : OXR_MIN(recipe->sequence, sizes[OXR_TOTAL]);
  if (sizes[OXR_TOTAL] >= 0 && sizes[OXR_PAST] < 0)
    sizes[OXR_PAST] = OXR_MAX(sizes[OXR_TOTAL] - sizes[OXR_SEQUENCE], 0);
  const int64_t usual[OXR_MEANINGS] = {recipe->batch,    recipe->sequence, recipe->past, -1,
                                       USUAL_PHOTO_SIDE, USUAL_MAP_SIDE,   USUAL_SAMPLES};
  for (int what = 0; what < OXR_MEANINGS; what++)
    if (sizes[what] < 0) sizes[what] = usual[what];
  if (sizes[OXR_TOTAL] < 0)
    sizes[OXR_TOTAL] = (int64_t)((uint64_t)sizes[OXR_PAST] + (uint64_t)sizes[OXR_SEQUENCE]);
  *recipe = (oxr_recipe){sizes[OXR_BATCH], sizes[OXR_SEQUENCE], sizes[OXR_PAST], recipe->positive};
}

static oxr_status settle_symbols(solver *self) {
  oxr_text chosen = {.arena = self->generator->arena};
  for (int pass = 0; pass < 2; pass++) {
    OXR_EACH (each, self->symbols) {
      bool arithmetic = strpbrk(each->name, "+-*/") != NULL;
      if (arithmetic != pass) continue;
      /* The sum in a mask's name is often only a label: optimum writes "past + 1" for any length.
       */
      if (each->size < 0 && each->meaning != OXR_TOTAL)
        each->size = oxr_evaluate_dim(each->name, size_of_operand, self);
      if (each->size < 0) each->size = self->sizes[each->meaning];
      oxr_text_add(&chosen, "%s%s=%" PRId64, chosen.size ? ", " : "", each->name, each->size);
    }
  }
  if (chosen.size && !self->generator->is_beside_data)
    OXR_PUSH(self->generator->arena, self->generator->assumptions, oxr_text_string(&chosen));
  return chosen.status;
}

static oxr_status assign(const solver *self, oxr_input_plan *plan) {
  for (size_t axis = 0; axis < plan->dims.count; axis++) {
    const char *name = symbol_name(self, plan, axis);
    OXR_NEED(name);
    const oxr_free_dim *own =
        oxr_dim_is_fixed(dim_of(plan, axis)) ? NULL : find_symbol(self, name, strlen(name));
    plan->dims.items[axis] = own ? own->size : dim_of(plan, axis)->size;
    /* Careless exports give a mask the name of the sequence although it covers the past too. */
    if (own && own->meaning == OXR_SEQUENCE && meaning_of(self, plan, axis) == OXR_TOTAL &&
        fixed_size(plan, axis) < 0)
      plan->dims.items[axis] = self->sizes[OXR_TOTAL];
  }
  size_t count;
  if (oxr_shape_count((oxr_shape){plan->dims.count, plan->dims.items}, &count) &&
      count <= MOST_ELEMENTS)
    return OXR_OK;
  return OXR_FAIL(
      self->generator->job->error, OXR_LIMIT,
      "%s: the input '%s' would pass the limit of 2^32 elements; choose smaller sizes with --dim",
      self->generator->program->flat->model->label, plan->name);
}

oxr_status oxr_choose_dims(oxr_generator *generator) {
  solver self = {.generator = generator};
  for (int what = 0; what < OXR_MEANINGS; what++) self.sizes[what] = -1;
  /* The first use of a name decides its meaning. Masks and vectors say least about it, so they go
   * last. */
  for (int pass = 0; pass < 2; pass++)
    OXR_EACH (plan, generator->plans)
      if ((plan->role == OXR_ROLE_MASK || plan->dims.count < 2) == pass)
        OXR_TRY(collect(&self, plan));
  for (size_t i = 0; i < self.symbols.count; i++)
    if (self.symbols.items[i].meaning != OXR_TOTAL)
      oxr_evaluate_dim(self.symbols.items[i].name, declare_operand, &self);
  OXR_TRY(self.status);
  OXR_EACH (each, self.symbols)
    each->is_derived |=
        each->meaning == OXR_TOTAL || self.sizes[each->meaning] >= 0 || strpbrk(each->name, "+-*/");
  OXR_TRY(apply_user_sizes(&self));
  settle_meanings(&self);
  OXR_TRY(settle_symbols(&self));
  OXR_EACH (plan, generator->plans) OXR_TRY(assign(&self, plan));
  OXR_EACH (each, self.symbols) {
    const oxr_free_dim *first = self.symbols.items;
    while (first != each && (first->meaning != each->meaning || first->is_derived)) first++;
    each->group = (int)(first - self.symbols.items);
  }
  generator->dims = self.symbols;
  return OXR_OK;
}
