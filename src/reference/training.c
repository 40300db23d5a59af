/* One step of an optimizer. The inputs are a rate, a step count, and lists of the weights, their
 * gradients and each kind of state. */
#include "reference/families.h"
#include "reference/layout.h"

enum { ADAGRAD, MOMENTUM, ADAM };
enum { WEIGHT, GRADIENT, FIRST_STATE, MOST_LISTS = 4 };

typedef struct optimizer {
  int kind;
  bool nesterov;
  double rate, step, alpha, beta, epsilon, decay, regularization, shrinkage;
} optimizer;

/* Updates one weight. `at` has one element of each list. */
static void update(const optimizer *self, double *at[MOST_LISTS]) {
  double gradient = *at[GRADIENT] + self->regularization * *at[WEIGHT], *state = at[FIRST_STATE];
  if (self->kind == ADAGRAD) {
    *state += gradient * gradient;
    *at[WEIGHT] -=
        self->rate / (1 + self->step * self->decay) * gradient / (sqrt(*state) + self->epsilon);
  } else if (self->kind == MOMENTUM) {
    *state = self->alpha * *state + (self->step > 0 ? self->beta : 1) * gradient;
    *at[WEIGHT] -= self->rate * (self->nesterov ? gradient + self->alpha * *state : *state);
  } else {
    double *squares = at[FIRST_STATE + 1],
           correction = self->step > 0 ? sqrt(1 - pow(self->beta, self->step)) /
                                             (1 - pow(self->alpha, self->step))
                                       : 1;
    *state = self->alpha * *state + (1 - self->alpha) * gradient;
    *squares = self->beta * *squares + (1 - self->beta) * gradient * gradient;
    *at[WEIGHT] -= self->rate * correction * *state / (sqrt(*squares) + self->epsilon);
    *at[WEIGHT] *= 1 - self->shrinkage;
  }
}

static void optimize(oxr_call *call) {
  optimizer self = {call->op->variant,
                    oxr_choice(call, "mode", "standard nesterov"),
                    oxr_real_input(call, 0, 0),
                    oxr_real_input(call, 1, 0),
                    oxr_float(call, "alpha", 0.9F),
                    oxr_float(call, "beta", 0.999F),
                    oxr_float(call, "epsilon", 1e-6F),
                    oxr_float(call, "decay_factor", 0),
                    oxr_float(call, "norm_coefficient", 0),
                    oxr_float(call, "norm_coefficient_post", 0)};
  int64_t lists = self.kind == ADAM ? 4 : 3,
          count = oxr_divided(call, call->input_count - 2, lists);
  OXR_FOR (tensor, count) {
    const oxr_array *weight = oxr_input(call, 2 + tensor);
    oxr_array *copies[MOST_LISTS] = {0};
    OXR_FOR (list, lists) {
      const oxr_array *x = oxr_input(call, 2 + list * count + tensor);
      copies[list] = oxr_converted(call, oxr_stretched(call, x, weight->rank, weight->dims),
                                   x->dtype, OXR_FLOAT64);
    }
    OXR_FOR (i, weight->count) {
      double *at[MOST_LISTS] = {0};
      OXR_FOR (list, lists) at[list] = copies[list]->reals + i;
      update(&self, at);
    }
    OXR_FOR (list, lists)
      if (list != GRADIENT)
        oxr_give(call, (list - (list > GRADIENT)) * count + tensor, copies[list]);
  }
}

const oxr_operator oxr_training_rows[] = {{"Adagrad", optimize, 5, ADAGRAD},
                                          {"Adam", optimize, 6, ADAM},
                                          {"Momentum", optimize, 5, MOMENTUM},
                                          {0}};
