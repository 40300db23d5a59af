/* The engine of a model that another framework computes, such as a PyTorch program: see
 * oxr_model_attach. */
#pragma once

#include "engine/engine.h"

extern oxr_engine oxr_foreign_engine;
