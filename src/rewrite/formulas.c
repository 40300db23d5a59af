/* Operators that are written with others, as formulas.
 *
 *   a to e          the node's inputs; adding or multiplying one that is left out does nothing
 *   t = ...; ...    a name for a part; also u and v
 *   1.5  @alpha:1   a number, and an attribute with its default, in the type of the first input
 *   Op(...)         an operator without attributes
 *   =Op(...)        the node itself with this operator and these first inputs
 *   #Op(x)          a reduction over the axes that the node normalizes, which keeps them
 *   ~(x)  |(x)      x in the type of the first input; a list along its channels */
#include "rewrite/forms.h"

#include <ctype.h>

enum { MOST_OPERANDS = 3 };

/* The variant of a formula for nodes whose attribute `approximate` is "tanh". */
enum { APPROXIMATE = 1 };

#define FORMULA(operators, ...)                                                                    \
  {                                                                                                \
    "other_operators", "written with other operators", OXR_BAD_KERNEL, operators,                  \
        oxr_write_formula, .formula = __VA_ARGS__                                                  \
  }
#define GELU_BY_TANH                                                                               \
  "t=Add(a,b);u=Mul(t,Add(Mul(Mul(t,t),0.044715),1));"                                             \
  "Mul(Mul(t,0.5),Add(Tanh(Mul(u,0.79788456080286536)),1))"
#define NORMALIZED                                                                                 \
  "t=Sub(a,#ReduceMean(a));u=Div(t,Sqrt(Add(#ReduceMean(Mul(t,t)),@epsilon:1e-5)));"

const oxr_rewrite oxr_formulas[] = {
    FORMULA("Add", "Sum(a,b)"),
    FORMULA("Sub", "Add(a,Neg(b))"),
    FORMULA("Neg", "Sub(0,a)"),
    FORMULA("Abs", "Max(a,Neg(a))"),
    FORMULA("Reciprocal", "Div(1,a)"),
    FORMULA("Sign", "Sub(~(Greater(a,0)),~(Less(a,0)))"),
    FORMULA("Ceil", "Neg(Floor(Neg(a)))"),
    /* The quotient need not be exact, as where an engine divides integers in float32. */
    FORMULA("Mod", "t=Sub(a,Mul(b,Div(a,b)));=Mod(t)"),
    FORMULA("Relu", "Max(a,0)"),
    FORMULA("LeakyRelu", "Sub(Relu(a),Mul(Relu(Neg(a)),@alpha:0.01))"),
    FORMULA("PRelu", "Sub(Relu(a),Mul(Relu(Neg(a)),b))"),
    FORMULA("ThresholdedRelu", "Where(Greater(a,@alpha:1),a,0)"),
    FORMULA("Shrink", "t=@lambd:0.5;u=@bias:0;"
                      "Where(Less(a,Neg(t)),Add(a,u),Where(Greater(a,t),Sub(a,u),0))"),
    FORMULA("Elu", "Add(Relu(a),Mul(Sub(Exp(Min(a,0)),1),@alpha:1))"),
    FORMULA("Celu", "t=@alpha:1;Mul(Elu(Div(a,t)),t)"),
    FORMULA("Selu", "t=Mul(Sub(Exp(Min(a,0)),1),@alpha:1.67326319217681884765625);"
                    "Mul(Add(Relu(a),t),@gamma:1.05070102214813232421875)"),
    FORMULA("Sigmoid", "Div(1,Add(Exp(Neg(a)),1))"),
    FORMULA("HardSigmoid", "Min(Relu(Add(Mul(a,@alpha:0.2),@beta:0.5)),1)"),
    FORMULA("HardSwish", "Mul(a,Min(Relu(Add(Div(a,6),0.5)),1))"),
    FORMULA("Swish", "Mul(a,Sigmoid(Mul(a,@alpha:1)))"),
    FORMULA("Softplus", "Add(Relu(a),Log(Add(Exp(Neg(Abs(a))),1)))"),
    FORMULA("Softsign", "Div(a,Add(Abs(a),1))"),
    FORMULA("Mish", "Mul(a,Tanh(Softplus(a)))"),
    FORMULA("Gelu BiasGelu", "t=Add(a,b);Mul(Mul(t,0.5),Add(Erf(Mul(t,0.70710678118654752)),1))"),
    FORMULA("Gelu", GELU_BY_TANH, .variant = APPROXIMATE),
    FORMULA("FastGelu", GELU_BY_TANH),
    FORMULA("QuickGelu", "Mul(a,Sigmoid(Mul(a,@alpha:1.702)))"),
    FORMULA("Tan", "Div(Sin(a),Cos(a))"),
    FORMULA("Sinh", "Mul(Tanh(a),Mul(Add(Exp(a),Exp(Neg(a))),0.5))"),
    FORMULA("Cosh", "Mul(Add(Exp(a),Exp(Neg(a))),0.5)"),
    FORMULA("Clip", "Min(Max(a,b),c)"),
    FORMULA("Sum", "Add(Add(Add(Add(a,b),c),d),e)"),
    FORMULA("GreaterOrEqual", "Or(Greater(a,b),Equal(a,b))"),
    FORMULA("LessOrEqual", "Or(Less(a,b),Equal(a,b))"),
    FORMULA("Xor", "And(Or(a,b),Not(And(a,b)))"),
    FORMULA("IsNaN", "Not(Equal(a,a))"),
    FORMULA("ReduceL1", "=ReduceSum(Abs(a))"),
    FORMULA("ReduceL2", "Sqrt(=ReduceSum(Mul(a,a)))"),
    FORMULA("ReduceSumSquare", "=ReduceSum(Mul(a,a))"),
    FORMULA("ReduceLogSum", "Log(=ReduceSum(a))"),
    FORMULA("ReduceMin", "Neg(=ReduceMax(Neg(a)))"),
    FORMULA("ArgMin", "=ArgMax(Neg(a))"),
    FORMULA("GlobalAveragePool", "#ReduceMean(a)"),
    FORMULA("GlobalMaxPool", "#ReduceMax(a)"),
    FORMULA("Softmax", "t=Exp(Sub(a,#ReduceMax(a)));Div(t,#ReduceSum(t))"),
    FORMULA("LogSoftmax", "t=Sub(a,#ReduceMax(a));Sub(t,Log(#ReduceSum(Exp(t))))"),
    FORMULA("LayerNormalization", NORMALIZED "Add(Mul(u,b),c)"),
    FORMULA("InstanceNormalization", NORMALIZED "Add(Mul(u,|(b)),|(c))"),
    FORMULA("RMSNormalization SimplifiedLayerNormalization",
            "Mul(Div(a,Sqrt(Add(#ReduceMean(Mul(a,a)),@epsilon:1e-5))),b)"),
    FORMULA("BatchNormalization",
            "t=Div(b,Sqrt(Add(e,@epsilon:1e-5)));Add(Mul(Sub(a,|(d)),|(t)),|(c))"),
    {0}};

typedef struct reader {
  oxr_rewriter *rewriter;
  const char *next;
  oxr_fact first;
  const char *parts['v' - 't' + 1];
} reader;

static const char *read_word(reader *self) {
  size_t length = 0;
  while (isalnum((unsigned char)self->next[length])) length++;
  char *word = oxr_rewriter_room(self->rewriter, length + 1, 1);
  if (word) memcpy(word, self->next, length);
  self->next += length;
  return word ? word : "";
}

static const char *read_number(reader *self) {
  const oxr_attribute *given = NULL;
  double number = 0;
  if (*self->next == '@') {
    self->next++;
    given = oxr_find_attribute(&self->rewriter->node->attributes, read_word(self));
    self->next++;
  }
  self->next = oxr_read_number(self->next, &number);
  return oxr_emit_number(self->rewriter, self->first.dtype, given ? given->f : number);
}

static const char *reduce(const reader *self, const char *op_type, const char *x) {
  oxr_rewriter *rewriter = self->rewriter;
  bool is_softmax = oxr_node_is(rewriter->node, "Softmax LogSoftmax"),
       has_one = is_softmax && rewriter->opset >= OXR_SOFTMAX_OF_ONE_AXIS;
  int64_t usual = oxr_mentions(rewriter->node->op_type, "global instance") ? 2
                  : is_softmax && !has_one                                 ? 1
                                                                           : -1,
          first =
              oxr_from_front(oxr_int_attribute(rewriter->node, "axis", usual), self->first.rank),
          axes[OXR_MAX_RANK];
  if (first < 0) return NULL;
  size_t count = has_one ? 1 : (size_t)(self->first.rank - first);
  for (size_t i = 0; i < count; i++) axes[i] = first + (int64_t)i;
  return oxr_set_axes(rewriter, OXR_EMIT(rewriter, op_type, x), count, axes);
}

static const char *repeat_as(oxr_rewriter *rewriter, const char *op_type, const char *x) {
  int64_t axes[OXR_MAX_RANK];
  const char *y = oxr_set_operator(rewriter, oxr_emit_again(rewriter), op_type);
  y = oxr_set_input(rewriter, y, 0, x);
  int count =
      oxr_starts_any_case(op_type, "reduce") ? oxr_given_integers(rewriter, "axes", 1, axes) : -1;
  return count < 0 ? y : oxr_set_axes(rewriter, y, (size_t)count, axes);
}

static const char *read_term(reader *self) {
  oxr_rewriter *rewriter = self->rewriter;
  const char *operands[MOST_OPERANDS] = {0};
  size_t count = 0;
  char mark = *self->next;
  if (mark == '@' || isdigit((unsigned char)mark)) return read_number(self);
  self->next += !isupper((unsigned char)mark);
  if (mark >= 'a' && mark <= 'e') return oxr_input_at(rewriter, (size_t)(mark - 'a'));
  if (mark >= 't' && mark <= 'v') return self->parts[mark - 't'];
  const char *op_type = read_word(self);
  while (*self->next++ != ')') operands[count++] = read_term(self);
  switch (mark) {
  case '=': return repeat_as(rewriter, op_type, *operands);
  case '#': return reduce(self, op_type, *operands);
  case '~': return oxr_emit_cast(rewriter, *operands, self->first.dtype);
  case '|': return oxr_emit_along(rewriter, *operands, 1, (size_t)OXR_MAX(self->first.rank, 0));
  default:
    return operands[1] && !*operands[1] ? *operands : oxr_emit(rewriter, op_type, count, operands);
  }
}

/* Whether the formula has a place for all that the node says. */
static bool fits(const oxr_rewriter *rewriter, const char *formula) {
  enum { NAMED_INPUTS = 5 };
  const oxr_node *node = rewriter->node;
  bool repeats_node = *formula == '=' || strstr(formula, "(=") || strstr(formula, ";=");
  OXR_EACH (each, node->attributes)
    if (!repeats_node && !oxr_among(each->name, "axis stash_type momentum approximate") &&
        !(each->type == OXR_ATTRIBUTE_INT && !each->i) &&
        !(each->name && strstr(formula, each->name)))
      return false;
  return node->inputs.count <= NAMED_INPUTS &&
         oxr_attribute_is(node, "approximate", "tanh") == (rewriter->variant == APPROXIMATE);
}

const char *oxr_write_formula(oxr_rewriter *rewriter) {
  reader self = {rewriter, rewriter->edit->rewrite->formula, oxr_input_fact(rewriter, 0)};
  if (!fits(rewriter, self.next)) return NULL;
  while (self.next[1] == '=') {
    const char **part = &self.parts[*self.next - 't'];
    self.next += 2;
    *part = read_term(&self);
    self.next++;
  }
  return read_term(&self);
}
