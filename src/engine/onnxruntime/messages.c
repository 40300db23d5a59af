/* Turning the runtime's messages into codes. */
#include "engine/onnxruntime/adapter.h"

static const struct {
  const char *sign;
  oxr_lack lack;
} LACKS[] = {{"not a registered function/op", OXR_LACKS_OPERATOR},
             {"No Op registered", OXR_LACKS_OPERATOR},
             {"Could not find an implementation", OXR_LACKS_KERNEL},
             {"Failed to find kernel", OXR_LACKS_KERNEL},
             {"only *guarantees* support", OXR_LACKS_OPSET},
             {"Unsupported model IR version", OXR_LACKS_IR_VERSION}};

oxr_lack oxr_ort_lack(const char *message) {
  for (size_t i = 0; i < OXR_COUNT(LACKS); i++)
    if (strstr(message, LACKS[i].sign)) return LACKS[i].lack;
  return OXR_LACKS_NOTHING;
}

const oxr_node *oxr_ort_named_node(const oxr_program *program, const char *message) {
  OXR_EACH (step, program->steps) {
    const char *names[] = {step->node->name,
                           step->node->outputs.count ? step->node->outputs.items[0] : NULL};
    for (size_t i = 0; i < OXR_COUNT(names); i++)
      for (const char *at = message; !oxr_blank(names[i]) && (at = strstr(at, names[i])); at++)
        if (at > message && strchr("('\"", at[-1]) && at[strlen(names[i])] &&
            strchr(")'\"", at[strlen(names[i])]))
          return step->node;
  }
  return NULL;
}
