/* The part of ONNX Runtime's C API that the worker uses. The runtime's wheel has no header, and its
 * table of functions only grows, so a function is named by its position. A test checks each
 * position against the real header. Every function that returns an ort_status * gives NULL on
 * success. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* ONNX Runtime 1.20, the oldest that is tested. pyproject.toml asks for the same. */
enum { ORT_API_WANTED = 20 };
/* The functions from this position on are NULL before 1.22. */
enum { ORT_API_WITH_PLUGINS = 22, ORT_FIRST_FOR_PLUGINS = 301 };

enum {
  ORT_LOG_VERBOSE = 0,
  ORT_LOG_INFO = 1,
  ORT_LOG_ERROR = 3,
  ORT_LOG_FATAL = 4,
  ORT_NO_OPTIMIZATIONS = 0,
  ORT_DEVICE_ALLOCATOR = 0,
  ORT_DEFAULT_MEMORY = 0
};
enum { ORT_TENSOR = 1, ORT_SEQUENCE = 2, ORT_MAP = 3 };

typedef struct ort_status ort_status;
typedef struct ort_value ort_value;

typedef struct ort_allocator {
  uint32_t version;
  void *(*allocate)(struct ort_allocator *, size_t);
  void (*free)(struct ort_allocator *, void *);
  const void *(*info)(const struct ort_allocator *);
  void *(*reserve)(struct ort_allocator *, size_t); /* for what lives as long as a session */
  void *later_additions[7];
} ort_allocator;

/* A path: of wchar_t on Windows, and otherwise of char. */
typedef void ort_path;

typedef void (*ort_logger)(void *context, int severity, const char *category, const char *logger,
                           const char *place, const char *message);

typedef struct ort_api_base {
  void *const *(*get_api)(uint32_t version);
  const char *(*get_version)(void);
} ort_api_base;

/* clang-format off */
#define ORT_FUNCTIONS(X) \
  X(2, const char *, GetErrorMessage, const ort_status *) \
  X(6, ort_status *, DisableTelemetryEvents, void *) \
  X(8, ort_status *, CreateSessionFromArray, void *, const void *, size_t, void *, void **) \
  X(9, ort_status *, Run, void *, void *, const char *const *, ort_value *const *, size_t, \
    const char *const *, size_t, ort_value **) \
  X(10, ort_status *, CreateSessionOptions, void **) \
  X(11, ort_status *, SetOptimizedModelFilePath, void *, const ort_path *) \
  X(14, ort_status *, EnableProfiling, void *, const ort_path *) \
  X(17, ort_status *, DisableMemPattern, void *) \
  X(19, ort_status *, DisableCpuMemArena, void *) \
  X(22, ort_status *, SetSessionLogSeverityLevel, void *, int) \
  X(23, ort_status *, SetSessionGraphOptimizationLevel, void *, int) \
  X(24, ort_status *, SetIntraOpNumThreads, void *, int) \
  X(39, ort_status *, CreateRunOptions, void **) \
  X(41, ort_status *, RunOptionsSetRunLogSeverityLevel, void *, int) \
  X(46, ort_status *, RunOptionsSetTerminate, void *) \
  X(47, ort_status *, RunOptionsUnsetTerminate, void *) \
  X(48, ort_status *, CreateTensorAsOrtValue, ort_allocator *, const int64_t *, size_t, int, \
    ort_value **) \
  X(49, ort_status *, CreateTensorWithDataAsOrtValue, void *, void *, size_t, const int64_t *, \
    size_t, int, ort_value **) \
  X(51, ort_status *, GetTensorMutableData, ort_value *, void **) \
  X(53, ort_status *, GetStringTensorDataLength, ort_value *, size_t *) \
  X(54, ort_status *, GetStringTensorContent, ort_value *, void *, size_t, size_t *, size_t) \
  X(60, ort_status *, GetTensorElementType, void *, int *) \
  X(61, ort_status *, GetDimensionsCount, void *, size_t *) \
  X(62, ort_status *, GetDimensions, void *, int64_t *, size_t) \
  X(65, ort_status *, GetTensorTypeAndShape, ort_value *, void **) \
  X(67, ort_status *, GetValueType, ort_value *, int *) \
  X(69, ort_status *, CreateCpuMemoryInfo, int, int, void **) \
  X(78, ort_status *, GetAllocatorWithDefaultOptions, ort_allocator **) \
  X(80, ort_status *, GetValue, ort_value *, int, ort_allocator *, ort_value **) \
  X(81, ort_status *, GetValueCount, ort_value *, size_t *) \
  X(82, ort_status *, CreateValue, ort_value *const *, size_t, int, ort_value **) \
  X(93, void, ReleaseStatus, ort_status *) \
  X(95, void, ReleaseSession, void *) \
  X(96, void, ReleaseValue, void *) \
  X(99, void, ReleaseTensorTypeAndShapeInfo, void *) \
  X(100, void, ReleaseSessionOptions, void *) \
  X(110, ort_status *, SessionEndProfiling, void *, ort_allocator *, char **) \
  X(120, ort_status *, DisablePerSessionThreads, void *) \
  X(121, ort_status *, CreateThreadingOptions, void **) \
  X(125, ort_status *, GetAvailableProviders, char ***, int *) \
  X(130, ort_status *, AddSessionConfigEntry, void *, const char *, const char *) \
  X(147, ort_status *, SetGlobalIntraOpNumThreads, void *, int) \
  X(148, ort_status *, SetGlobalInterOpNumThreads, void *, int) \
  X(149, ort_status *, SetGlobalSpinControl, void *, int) \
  X(151, ort_status *, CreateEnvWithCustomLoggerAndGlobalThreadPools, ort_logger, void *, int, \
    const char *, void *, void **) \
  X(170, ort_status *, SessionOptionsAppendExecutionProvider_TensorRT_V2, void *, void *) \
  X(171, ort_status *, CreateTensorRTProviderOptions, void **) \
  X(172, ort_status *, UpdateTensorRTProviderOptions, void *, const char *const *, \
    const char *const *, size_t) \
  X(174, void, ReleaseTensorRTProviderOptions, void *) \
  X(176, ort_status *, RegisterAllocator, void *, ort_allocator *) \
  X(192, ort_status *, HasValue, ort_value *, int *) \
  X(204, ort_status *, SessionOptionsAppendExecutionProvider_CUDA_V2, void *, void *) \
  X(205, ort_status *, CreateCUDAProviderOptions, void **) \
  X(206, ort_status *, UpdateCUDAProviderOptions, void *, const char *const *, \
    const char *const *, size_t) \
  X(208, void, ReleaseCUDAProviderOptions, void *) \
  X(210, ort_status *, AddExternalInitializers, void *, const char *const *, ort_value *const *, \
    size_t) \
  X(216, ort_status *, SessionOptionsAppendExecutionProvider, void *, const char *, \
    const char *const *, const char *const *, size_t) \
  X(228, ort_status *, RegisterCustomOpsLibrary_V2, void *, const ort_path *) \
  X(252, ort_status *, GetResizedStringTensorElementBuffer, ort_value *, size_t, size_t, char **) \
  X(301, ort_status *, RegisterExecutionProviderLibrary, void *, const char *, const ort_path *) \
  X(303, ort_status *, GetEpDevices, void *, const void *const **, size_t *) \
  X(304, ort_status *, SessionOptionsAppendExecutionProvider_V2, void *, void *, \
    const void *const *, size_t, const char *const *, const char *const *, size_t) \
  X(312, const char *, EpDevice_EpName, const void *)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define ORT_DECLARE(position, result, name, ...) result (*name)(__VA_ARGS__);
typedef struct ort_api {
  ORT_FUNCTIONS(ORT_DECLARE)
} ort_api;
