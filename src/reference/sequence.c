/* Sequences and optionals. An optional is its content, or a sequence without even a type. */
#include "reference/families.h"
#include "reference/layout.h"

static const oxr_array *sequence_at(oxr_call *call, int64_t input) {
  const oxr_array *sequence = oxr_input(call, input);
  OXR_REQUIRE(call, !sequence->dtype, "input %" PRId64 " is %s, not a sequence", input,
              oxr_spelled(call, sequence));
  return sequence;
}

static oxr_array *new_sequence(oxr_call *call, oxr_dtype item_dtype, int64_t count) {
  return oxr_blank_array(call, OXR_UNDEFINED, item_dtype, 1, &count);
}

static void put(oxr_call *call, oxr_array *sequence, int64_t index, const oxr_array *item) {
  OXR_REQUIRE(call,
              item->dtype && (!sequence->held ||
                              oxr_final(call, item->dtype) == oxr_final(call, sequence->held)),
              "%s cannot be in a sequence of %s", oxr_spelled(call, item),
              oxr_dtype_name(sequence->held));
  sequence->held = item->dtype;
  sequence->items[index] = oxr_array_retain(item);
}

static void empty(oxr_call *call) {
  oxr_give(call, 0, new_sequence(call, oxr_type_attribute(call, "dtype", OXR_FLOAT32), 0));
}

static void construct(oxr_call *call) {
  oxr_array *y = new_sequence(call, OXR_UNDEFINED, call->input_count);
  OXR_FOR (i, y->count) put(call, y, i, oxr_input(call, i));
  oxr_give(call, 0, y);
}

static void length(oxr_call *call) {
  oxr_give(call, 0, oxr_scalar(call, OXR_INT64, (double)sequence_at(call, 0)->count));
}

static void item(oxr_call *call) {
  const oxr_array *x = sequence_at(call, 0);
  oxr_give(call, 0, x->items[oxr_index(call, oxr_integer_input(call, 1, 0), x->count)]);
}

static void insert(oxr_call *call) {
  const oxr_array *x = sequence_at(call, 0);
  int64_t at = oxr_integer_input(call, 2, x->count);
  if (at != x->count) at = oxr_index(call, at, x->count);
  oxr_array *y = new_sequence(call, x->count ? x->held : OXR_UNDEFINED, x->count + 1);
  OXR_FOR (i, x->count) y->items[i + (i >= at)] = oxr_array_retain(x->items[i]);
  put(call, y, at, call->inputs[1]);
  oxr_give(call, 0, y);
}

static void erase(oxr_call *call) {
  const oxr_array *x = sequence_at(call, 0);
  int64_t at = oxr_index(call, oxr_integer_input(call, 1, -1), x->count);
  oxr_array *y = new_sequence(call, x->held, x->count - 1);
  OXR_FOR (i, y->count) y->items[i] = oxr_array_retain(x->items[i + (i >= at)]);
  oxr_give(call, 0, y);
}

static void concat(oxr_call *call) {
  const oxr_array *x = sequence_at(call, 0);
  oxr_give(
      call, 0,
      oxr_joined(call, x->count, x->items, oxr_int(call, "axis", 0), oxr_int(call, "new_axis", 0)));
}

static void split(oxr_call *call) {
  const oxr_array *x = call->inputs[0], *given = oxr_optional(call, 1);
  int64_t axis = oxr_axis(call, oxr_int(call, "axis", 0), x->rank), size = x->dims[axis], first = 0;
  oxr_list sizes = given && given->rank ? oxr_list_of(call, 1, NULL) : (oxr_list){0};
  int64_t even = sizes.at ? 0 : oxr_integer_input(call, 1, 1);
  OXR_REQUIRE(call, sizes.at || even > 0, "its parts would have the size %" PRId64, even);
  oxr_array *y = new_sequence(call, x->dtype, sizes.at ? sizes.count : oxr_ceil_divide(size, even));
  bool squeezed = !given && !oxr_int(call, "keepdims", 1);
  OXR_FOR (i, y->count) {
    int64_t count = sizes.at ? sizes.at[i] : OXR_MIN(even, size - first);
    put(call, y, i,
        squeezed ? oxr_selected(call, x, axis, i) : oxr_narrowed(call, x, axis, first, count));
    first += count;
  }
  OXR_REQUIRE(call, first == size, "its parts add up to %" PRId64 ", not %" PRId64, first, size);
  oxr_give(call, 0, y);
}

static void map(oxr_call *call) {
  int64_t count = sequence_at(call, 0)->count;
  oxr_body *body = oxr_open_body(call, "body", call->input_count);
  oxr_array **results = OXR_ROOM(call, oxr_array *, body->output_count);
  OXR_FOR (i, body->output_count)
    results[i] = new_sequence(call, count ? OXR_UNDEFINED : oxr_body_type(body, i, NULL), count);
  OXR_FOR (index, count) {
    OXR_FOR (i, call->input_count) {
      const oxr_array *x = oxr_input(call, i);
      OXR_REQUIRE(call, x->dtype || x->count == count, "its sequences differ in length");
      body->inputs[i] = x->dtype ? x : x->items[index];
    }
    oxr_run_body(call, body);
    OXR_FOR (i, body->output_count) put(call, results[i], index, body->outputs[i]);
  }
  OXR_FOR (i, body->output_count) oxr_give(call, i, results[i]);
}

static bool has_content(const oxr_array *x) { return x && x->held; }

static void optional(oxr_call *call) {
  const oxr_array *x = oxr_optional(call, 0);
  oxr_give(call, 0, x ? x : new_sequence(call, OXR_UNDEFINED, 0));
}

static void has_element(oxr_call *call) {
  oxr_give(call, 0, oxr_scalar(call, OXR_BOOL, has_content(oxr_optional(call, 0))));
}

static void get_element(oxr_call *call) {
  OXR_REQUIRE(call, has_content(call->inputs[0]), "its optional is empty");
  oxr_give(call, 0, call->inputs[0]);
}

#define ON_SEQUENCES(name, kernel, required)                                                       \
  { name, kernel, required, .takes_sequences = true }

const oxr_operator oxr_sequence_rows[] = {ON_SEQUENCES("ConcatFromSequence", concat, 1),
                                          ON_SEQUENCES("Optional", optional, 0),
                                          ON_SEQUENCES("OptionalGetElement", get_element, 1),
                                          ON_SEQUENCES("OptionalHasElement", has_element, 0),
                                          ON_SEQUENCES("SequenceAt", item, 2),
                                          {"SequenceConstruct", construct, 1},
                                          {"SequenceEmpty", empty},
                                          ON_SEQUENCES("SequenceErase", erase, 1),
                                          ON_SEQUENCES("SequenceInsert", insert, 2),
                                          ON_SEQUENCES("SequenceLength", length, 1),
                                          ON_SEQUENCES("SequenceMap", map, 1),
                                          {"SplitToSequence", split, 1},
                                          {0}};
