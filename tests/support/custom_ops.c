/* Operators in the domain "test": Twice doubles, Abort kills its process, Stray writes where
 * there is no memory, and Noise never repeats. */
#include <onnxruntime_c_api.h>

#include <stdlib.h>

static const OrtApi *api;
enum { TWICE, ABORT, STRAY, NOISE, OPERATORS };
static OrtCustomOp operators[OPERATORS];

static void check(OrtStatus *status) {
  if (status) abort();
}

static const char *name(const OrtCustomOp *self) {
  return (const char *[]){"Twice", "Abort", "Stray", "Noise"}[self - operators];
}
static const char *provider(const OrtCustomOp *self) { return NULL; }
static size_t one(const OrtCustomOp *self) { return 1; }
static ONNXTensorElementDataType floats(const OrtCustomOp *self, size_t index) {
  return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}
static void *create(const OrtCustomOp *self, const OrtApi *unused, const OrtKernelInfo *info) {
  return (void *)self;
}
static OrtCustomOpInputOutputCharacteristic required(const OrtCustomOp *self, size_t index) {
  return INPUT_OUTPUT_REQUIRED;
}
static void destroy(void *kernel) {}

static void compute(void *kernel, OrtKernelContext *context) {
  if (kernel == &operators[ABORT]) abort();
  static int *volatile nowhere;
  if (kernel == &operators[STRAY]) *nowhere = 0;
  static int draws;
  const OrtValue *input;
  OrtValue *output;
  OrtTensorTypeAndShapeInfo *info;
  int64_t dims[8];
  size_t rank, count;
  float *from, *to;
  check(api->KernelContext_GetInput(context, 0, &input));
  check(api->GetTensorTypeAndShape(input, &info));
  check(api->GetDimensionsCount(info, &rank));
  check(api->GetDimensions(info, dims, rank));
  check(api->GetTensorShapeElementCount(info, &count));
  api->ReleaseTensorTypeAndShapeInfo(info);
  check(api->KernelContext_GetOutput(context, 0, dims, rank, &output));
  check(api->GetTensorMutableData((OrtValue *)input, (void **)&from));
  check(api->GetTensorMutableData(output, (void **)&to));
  for (size_t i = 0; i < count; i++)
    to[i] = from[i] * (kernel == &operators[NOISE] ? (float)(++draws % 7) : 2);
}

OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
  api = base->GetApi(16);
  OrtCustomOpDomain *domain;
  check(api->CreateCustomOpDomain("test", &domain));
  for (int i = 0; i < OPERATORS; i++) {
    operators[i] = (OrtCustomOp){.version = 8,
                                 .GetInputCharacteristic = required,
                                 .GetOutputCharacteristic = required,
                                 .CreateKernel = create,
                                 .GetName = name,
                                 .GetExecutionProviderType = provider,
                                 .GetInputType = floats,
                                 .GetInputTypeCount = one,
                                 .GetOutputType = floats,
                                 .GetOutputTypeCount = one,
                                 .KernelCompute = compute,
                                 .KernelDestroy = destroy};
    check(api->CustomOpDomain_Add(domain, &operators[i]));
  }
  return api->AddCustomOpDomain(options, domain);
}
