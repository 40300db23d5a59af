/* `onnxray-worker openvino`: the process in which OpenVINO runs. */
#pragma once

#include "base/arena.h"

/* Answers one request of engine/black_box/messages.h. */
OXR_RESULT oxr_answer_for_openvino(oxr_arena *arena);
