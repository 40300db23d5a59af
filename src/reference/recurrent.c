/* RNN, GRU and LSTM: one loop over time, and a cell for each. */
#include "reference/families.h"
#include "reference/product.h"
#include "reference/quantization.h"

/* The number of gates. */
enum { RNN = 1, GRU = 3, LSTM = 4 };
enum { X, W, R, BIAS, LENGTHS, HIDDEN, CELL, PEEPHOLES, W_SCALE, R_SCALE = W_SCALE + 2 };

/* One direction. */
typedef struct cell {
  int gates;
  int64_t batch, size;
  const oxr_array *recurrence;
  const double *recurrent_bias, *peepholes; /* NULL for none */
  const oxr_mapping *activations;
  double clip;
  oxr_array *hidden;
  double *memory;
} cell;

static double activate(const cell *self, int which, double number, bool clipped) {
  if (clipped) number = oxr_larger(oxr_smaller(number, self->clip), -self->clip);
  const oxr_mapping *activation = &self->activations[which];
  activation->real(1, &number, &number, &number, activation->parameters);
  return number;
}

static bool is_quantized(const oxr_call *call) { return *call->node->domain; }

/* Rounds `x` as DynamicQuantizeLSTM does with whatever it multiplies by a weight. Other operators
 * leave it as it is. */
static const oxr_array *as_multiplied(oxr_call *call, const oxr_array *x) {
  if (!is_quantized(call)) return x;
  oxr_dynamic_quantization rounded = oxr_quantize_dynamically(call, x);
  const oxr_array *codes = oxr_converted(call, rounded.codes, x->dtype, OXR_FLOAT64);
  return oxr_combined(call, "Mul", oxr_combined(call, "Sub", codes, rounded.zero), rounded.scale);
}

/* Reads the weights as [directions, gates * size, inputs]. */
static const oxr_array *weights_at(oxr_call *call, int64_t input, int64_t scale) {
  const oxr_array *weights = oxr_ranked(call, input, 3, 3);
  if (!is_quantized(call)) return weights;
  weights = oxr_converted(call, oxr_moved_axis(call, weights, 1, 2), OXR_FLOAT64, OXR_FLOAT64);
  for (int64_t i = scale + 1; i >= scale; i--) {
    const oxr_array *parameter = oxr_ranked(call, i, 1, 2);
    while (parameter->rank < 3) parameter = oxr_unsqueezed(call, parameter, -1);
    weights = oxr_combined(call, i == scale ? "Mul" : "Sub", weights, parameter);
  }
  return weights;
}

static const double *recur(oxr_call *call, const cell *self, const oxr_array *state) {
  oxr_matmul_form form = {.transpose_b = true, .column_bias = self->recurrent_bias};
  return oxr_matmul(call, as_multiplied(call, state), self->recurrence, form)->reals;
}

/* Writes the next hidden state and memory of every sample. */
static void step(oxr_call *call, const cell *self, const double *inputs, double *hidden,
                 double *memory) {
  int64_t size = self->size, count = self->batch * size;
  const double *carried = recur(call, self, self->hidden), *after_reset = NULL;
  bool coupled = oxr_int(call, "input_forget", 0);
#define AT(gate) ((i / size * self->gates + (gate)) * size + i % size)
#define GATE(gate) (inputs[AT(gate)] + carried[AT(gate)])
#define PEEP(gate, state) (self->peepholes ? self->peepholes[(gate)*size + i % size] * (state) : 0)
  if (self->gates == GRU && !oxr_int(call, "linear_before_reset", 0)) {
    oxr_array *reset = oxr_converted(call, self->hidden, OXR_FLOAT64, OXR_FLOAT64);
    OXR_FOR (i, count) reset->reals[i] *= activate(self, 0, GATE(1), true);
    after_reset = recur(call, self, reset);
  }
  OXR_FOR (i, count) {
    if (self->gates == RNN) {
      hidden[i] = activate(self, 0, GATE(0), true);
    } else if (self->gates == GRU) {
      double update = activate(self, 0, GATE(0), true),
             past = after_reset ? after_reset[AT(2)]
                                : activate(self, 0, GATE(1), true) * carried[AT(2)];
      hidden[i] = (1 - update) * activate(self, 1, inputs[AT(2)] + past, true) +
                  update * self->hidden->reals[i];
    } else {
      double old = self->memory[i], input = activate(self, 0, GATE(0) + PEEP(0, old), true),
             forget = coupled ? 1 - input : activate(self, 0, GATE(2) + PEEP(2, old), true);
      memory[i] = forget * old + input * activate(self, 1, GATE(3), true);
      hidden[i] = activate(self, 0, GATE(1) + PEEP(1, memory[i]), true) *
                  activate(self, 2, memory[i], false);
    }
  }
#undef AT
#undef GATE
#undef PEEP
}

/* Reads the activations. The lists of alphas and betas are consumed in order by those that take
 * them. */
static void read_activations(oxr_call *call, int64_t each, int64_t directions,
                             oxr_mapping *activations) {
  static const char *const takers[] = {
      "Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu",
      "Affine ScaledTanh HardSigmoid"};
  const oxr_array *names = oxr_array_attribute(call, "activations"),
                  *lists[] = {oxr_array_attribute(call, "activation_alpha"),
                              oxr_array_attribute(call, "activation_beta")};
  if (names) oxr_require_strings(call, names);
  OXR_REQUIRE(call, !names || names->count >= each * directions, "it needs %" PRId64 " activations",
              each * directions);
  int64_t used[2] = {0};
  OXR_FOR (i, each * directions) {
    const char *name = names                       ? oxr_terminated(call, names->strings[i])
                       : each > 1 && i % each == 0 ? "Sigmoid"
                                                   : "Tanh";
    activations[i] = oxr_activation(call, name);
    OXR_FOR (k, 2)
      if (lists[k] && used[k] < lists[k]->count && oxr_among(name, takers[k]))
        activations[i].parameters[k] = oxr_reals(call, lists[k])[used[k]++];
  }
}

/* Copies an initial state, as [directions, batch, size]. */
static oxr_array *initial_state(oxr_call *call, int64_t input, const int64_t *dims) {
  const oxr_array *given = oxr_optional(call, input);
  oxr_dtype dtype = call->inputs[X]->dtype;
  if (!given) return oxr_new_reals(call, dtype, 3, dims);
  given = oxr_moved_axis(call, given, oxr_int(call, "layout", 0) != 0, 0);
  return oxr_converted(call, oxr_shaped(call, given, 3, dims), dtype, OXR_FLOAT64);
}

/* Runs one direction over time. `projected` is [time, batch, gates * size], and `y` is this
 * direction's part of the output. */
static void run_direction(oxr_call *call, const cell *self, const oxr_array *projected,
                          const int64_t *lengths, bool backward, double *y, int64_t y_stride) {
  int64_t steps = projected->dims[0], size = self->size, width = projected->dims[2];
  int64_t count = self->batch * size;
  double *hidden = OXR_ROOM(call, double, count), *memory = OXR_ROOM(call, double, count);
  OXR_FOR (turn, count ? steps : 0) {
    const oxr_array *mark = call->newest;
    int64_t time = backward ? steps - 1 - turn : turn;
    step(call, self, projected->reals + time * self->batch * width, hidden, memory);
    OXR_FOR (i, count) {
      if (lengths && time >= lengths[i / size]) continue;
      y[time * y_stride + i] = self->hidden->reals[i] = hidden[i];
      self->memory[i] = memory[i];
    }
    oxr_release_since(call, mark);
  }
  /* The specification is silent on a sequence of no steps; this is what runtimes give. */
  OXR_FOR (i, lengths ? count : 0)
    if (!lengths[i / size]) self->hidden->reals[i] = self->memory[i] = 0;
}

static void recurrent(oxr_call *call) {
  const oxr_array *weights = weights_at(call, W, W_SCALE),
                  *recurrences = weights_at(call, R, R_SCALE);
  enum { FORWARD, REVERSE, BOTH };
  bool batch_first = oxr_int(call, "layout", 0);
  const oxr_array *x =
      as_multiplied(call, oxr_moved_axis(call, oxr_ranked(call, X, 3, 3), batch_first, 0));
  int gates = call->op->variant,
      way = oxr_choice(call, "direction", "forward reverse bidirectional");
  int64_t directions = way == BOTH ? 2 : 1, steps = x->dims[0], batch = x->dims[1],
          size = oxr_shaped(call, recurrences, OXR_DIMS(directions, -1, -1))->dims[2],
          width = gates * size, each = gates == RNN ? 1 : gates - 1;
  OXR_REQUIRE(call, oxr_int(call, "hidden_size", size) == size,
              "hidden_size is not that of its weights, %" PRId64, size);
  oxr_shaped(call, weights, OXR_DIMS(directions, width, x->dims[2]));
  oxr_shaped(call, recurrences, OXR_DIMS(directions, width, size));
  const double *biases = oxr_real_vector(call, BIAS, directions * 2 * width),
               *peepholes = oxr_real_vector(call, PEEPHOLES, directions * 3 * size);
  const int64_t *lengths = oxr_index_vector(call, LENGTHS, batch),
                dims[] = {directions, batch, size};
  OXR_FOR (i, lengths ? batch : 0)
    OXR_REQUIRE(call, lengths[i] >= 0 && lengths[i] <= steps,
                "a length is %" PRId64 ", but there are %" PRId64 " steps", lengths[i], steps);
  oxr_mapping *activations = OXR_ROOM(call, oxr_mapping, (each * directions));
  read_activations(call, each, directions, activations);
  oxr_array *y = oxr_new_reals(call, x->dtype, OXR_DIMS(steps, directions, batch, size)),
            *hidden = initial_state(call, HIDDEN, dims), *memory = initial_state(call, CELL, dims);
  OXR_FOR (i, directions) {
    cell self = {gates,
                 batch,
                 size,
                 oxr_converted(call, oxr_selected(call, recurrences, 0, i), x->dtype, OXR_FLOAT64),
                 biases ? biases + (2 * i + 1) * width : NULL,
                 peepholes ? peepholes + i * 3 * size : NULL,
                 activations + i * each,
                 oxr_float(call, "clip", INFINITY),
                 oxr_converted(call, oxr_selected(call, hidden, 0, i), x->dtype, OXR_FLOAT64),
                 memory->reals + i * batch * size};
    oxr_matmul_form form = {.transpose_b = true,
                            .column_bias = biases ? biases + 2 * i * width : NULL};
    run_direction(call, &self, oxr_matmul(call, x, oxr_selected(call, weights, 0, i), form),
                  lengths, way == REVERSE || i, y->reals + (steps ? i * batch * size : 0),
                  directions * batch * size);
    oxr_move(hidden, i * batch * size, self.hidden, 0, batch * size);
  }
  oxr_give(call, 0, oxr_moved_axis(call, y, 2, batch_first ? 0 : 2));
  oxr_give(call, 1, oxr_moved_axis(call, hidden, 0, batch_first));
  if (gates == LSTM) oxr_give(call, 2, oxr_moved_axis(call, memory, 0, batch_first));
}

const oxr_operator oxr_recurrent_rows[] = {
    {"GRU", recurrent, 3, GRU}, {"LSTM", recurrent, 3, LSTM}, {"RNN", recurrent, 3, RNN}, {0}};

const oxr_operator oxr_fused_recurrent_rows[] = {
    {"DynamicQuantizeLSTM", recurrent, 3, LSTM, .most = 12,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {0}};
