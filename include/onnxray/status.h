/* Errors, text output and the library's version. */
#ifndef ONNXRAY_STATUS_H
#define ONNXRAY_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define OXR_EXPORT __attribute__((visibility("default")))
#elif defined(OXR_BUILDING_LIBRARY)
#define OXR_EXPORT __declspec(dllexport)
#else
#define OXR_EXPORT
#endif

#ifdef __cplusplus
#define OXR_API extern "C" OXR_EXPORT
#else
#define OXR_API OXR_EXPORT
#endif

#ifdef __GNUC__
#define OXR_CHECKED __attribute__((warn_unused_result))
#else
#define OXR_CHECKED
#endif

/* Later releases may add failures. */
typedef enum oxr_status {
  OXR_OK = 0,
  OXR_INVALID = 1,     /* a file, an input or an option is wrong */
  OXR_IO = 2,          /* a file could not be read or written */
  OXR_NO_MEMORY = 3,   /* an allocation failed */
  OXR_UNAVAILABLE = 4, /* ONNX Runtime, a provider or an operator library could not be loaded */
  OXR_CANCELLED = 5,   /* a callback asked to stop */
  OXR_LIMIT = 6,       /* the input may be valid, but passes a limit of docs/formats.md */
  OXR_TIMED_OUT = 7,   /* a run took longer than the option "timeout" allows */
  OXR_CHANGED = 8,     /* a file was rewritten or cut short after it was loaded */
  OXR_NO_RESOURCES = 9 /* the machine has too little memory, disk or threads for the job */
} oxr_status;

/* One line that names the file and the cause. It holds no control characters. */
typedef struct oxr_error {
  char message[1024];
} oxr_error;

/* Receives UTF-8 text, which is not NUL-terminated. Returning false cancels the writing. */
typedef bool (*oxr_writer)(void *context, const char *text, size_t size);

/* "MAJOR.MINOR.PATCH", in static storage. */
OXR_API const char *oxr_version(void);

#endif
