/* onnxray: tells whether an ONNX model is right, wrong or slow, and where.
 *
 * Conventions of every header here:
 * - A function that can fail returns an oxr_status and, on failure, fills the caller's oxr_error,
 *   which must not be NULL. Its out-parameter is then NULL. The library never prints or exits.
 * - Every *_free and *_release function accepts NULL. Other pointers must not be NULL unless the
 *   function says so.
 * - Several threads may use one object at once through const pointers.
 * - After a fork, both processes may go on using every object that no other thread was changing. */
#ifndef ONNXRAY_H
#define ONNXRAY_H

#include "diagnose.h"
#include "edit.h"
#include "evaluator.h"
#include "inspect.h"
#include "model.h"
#include "options.h"
#include "report.h"
#include "status.h"
#include "tensor.h"
#include "tuning.h"

#endif
