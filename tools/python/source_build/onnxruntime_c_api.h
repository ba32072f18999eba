// The part of ONNX Runtime's C interface that fewbits calls, at its version 14, for builds that
// have no copy of the real header. That interface only ever grows at the end. A test holds each
// position, signature and constant here to the real header.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct OrtApi;
struct OrtCUDAProviderOptionsV2;
struct OrtCustomOpDomain;
struct OrtEnv;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtMemoryInfo;
struct OrtRunOptions;
struct OrtSession;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorRTProviderOptionsV2;
struct OrtTensorTypeAndShapeInfo;
struct OrtValue;

enum GraphOptimizationLevel : int { ORT_DISABLE_ALL = 0 };
enum ONNXTensorElementDataType : int {
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT = 1,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 = 7
};
enum ONNXType : int { ONNX_TYPE_TENSOR = 1, ONNX_TYPE_SEQUENCE = 2 };
enum OrtCustomOpInputOutputCharacteristic : int { INPUT_OUTPUT_REQUIRED = 0 };
enum OrtLoggingLevel : int { ORT_LOGGING_LEVEL_FATAL = 4 };
enum OrtMemType : int { OrtMemTypeDefault = 0 };

struct OrtAllocator {
  uint32_t version;
  void* from_1[2];
  const OrtMemoryInfo* (*Info)(const OrtAllocator*);
};

struct OrtCustomOp {
  uint32_t version;
  void* (*CreateKernel)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*);
  const char* (*GetName)(const OrtCustomOp*);
  const char* (*GetExecutionProviderType)(const OrtCustomOp*);
  ONNXTensorElementDataType (*GetInputType)(const OrtCustomOp*, size_t);
  size_t (*GetInputTypeCount)(const OrtCustomOp*);
  ONNXTensorElementDataType (*GetOutputType)(const OrtCustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const OrtCustomOp*);
  void (*KernelCompute)(void*, OrtKernelContext*);
  void (*KernelDestroy)(void*);
  OrtCustomOpInputOutputCharacteristic (*GetInputCharacteristic)(const OrtCustomOp*, size_t);
  OrtCustomOpInputOutputCharacteristic (*GetOutputCharacteristic)(const OrtCustomOp*, size_t);
  OrtMemType (*GetInputMemoryType)(const OrtCustomOp*, size_t);
  void* from_13[4];
};

/// `from_N` stands for the functions from position N on that fewbits does not call.
struct OrtApi {
  void* from_0[2];
  const char* (*GetErrorMessage)(const OrtStatus*);
  OrtStatus* (*CreateEnv)(OrtLoggingLevel, const char*, OrtEnv**);
  void* from_4[2];
  OrtStatus* (*DisableTelemetryEvents)(const OrtEnv*);
  OrtStatus* (*CreateSession)(const OrtEnv*, const char*, const OrtSessionOptions*, OrtSession**);
  void* from_8[1];
  OrtStatus* (*Run)(OrtSession*, const OrtRunOptions*, const char* const*, const OrtValue* const*,
                    size_t, const char* const*, size_t, OrtValue**);
  OrtStatus* (*CreateSessionOptions)(OrtSessionOptions**);
  void* from_11[12];
  OrtStatus* (*SetSessionGraphOptimizationLevel)(OrtSessionOptions*, GraphOptimizationLevel);
  OrtStatus* (*SetIntraOpNumThreads)(OrtSessionOptions*, int);
  void* from_25[1];
  OrtStatus* (*CreateCustomOpDomain)(const char*, OrtCustomOpDomain**);
  OrtStatus* (*CustomOpDomain_Add)(OrtCustomOpDomain*, const OrtCustomOp*);
  OrtStatus* (*AddCustomOpDomain)(OrtSessionOptions*, OrtCustomOpDomain*);
  void* from_29[10];
  OrtStatus* (*CreateRunOptions)(OrtRunOptions**);
  void* from_40[6];
  OrtStatus* (*RunOptionsSetTerminate)(OrtRunOptions*);
  void* from_47[1];
  OrtStatus* (*CreateTensorAsOrtValue)(OrtAllocator*, const int64_t*, size_t,
                                       ONNXTensorElementDataType, OrtValue**);
  OrtStatus* (*CreateTensorWithDataAsOrtValue)(const OrtMemoryInfo*, void*, size_t, const int64_t*,
                                               size_t, ONNXTensorElementDataType, OrtValue**);
  void* from_50[1];
  OrtStatus* (*GetTensorMutableData)(OrtValue*, void**);
  OrtStatus* (*FillStringTensor)(OrtValue*, const char* const*, size_t);
  void* from_53[7];
  OrtStatus* (*GetTensorElementType)(const OrtTensorTypeAndShapeInfo*, ONNXTensorElementDataType*);
  OrtStatus* (*GetDimensionsCount)(const OrtTensorTypeAndShapeInfo*, size_t*);
  OrtStatus* (*GetDimensions)(const OrtTensorTypeAndShapeInfo*, int64_t*, size_t);
  void* from_63[2];
  OrtStatus* (*GetTensorTypeAndShape)(const OrtValue*, OrtTensorTypeAndShapeInfo**);
  void* from_66[1];
  OrtStatus* (*GetValueType)(const OrtValue*, ONNXType*);
  void* from_68[10];
  OrtStatus* (*GetAllocatorWithDefaultOptions)(OrtAllocator**);
  void* from_79[1];
  OrtStatus* (*GetValue)(const OrtValue*, int, OrtAllocator*, OrtValue**);
  OrtStatus* (*GetValueCount)(const OrtValue*, size_t*);
  OrtStatus* (*CreateValue)(const OrtValue* const*, size_t, ONNXType, OrtValue**);
  void* from_83[3];
  OrtStatus* (*KernelInfoGetAttribute_int64)(const OrtKernelInfo*, const char*, int64_t*);
  void* from_87[3];
  OrtStatus* (*KernelContext_GetInput)(const OrtKernelContext*, size_t, const OrtValue**);
  OrtStatus* (*KernelContext_GetOutput)(OrtKernelContext*, size_t, const int64_t*, size_t,
                                        OrtValue**);
  void* from_92[1];
  void (*ReleaseStatus)(OrtStatus*);
  void* from_94[1];
  void (*ReleaseSession)(OrtSession*);
  void (*ReleaseValue)(OrtValue*);
  void (*ReleaseRunOptions)(OrtRunOptions*);
  void* from_98[1];
  void (*ReleaseTensorTypeAndShapeInfo)(OrtTensorTypeAndShapeInfo*);
  void (*ReleaseSessionOptions)(OrtSessionOptions*);
  void (*ReleaseCustomOpDomain)(OrtCustomOpDomain*);
  void* from_102[25];
  OrtStatus* (*GetStringTensorElementLength)(const OrtValue*, size_t, size_t*);
  OrtStatus* (*GetStringTensorElement)(const OrtValue*, size_t, size_t, void*);
  void* from_129[1];
  OrtStatus* (*AddSessionConfigEntry)(OrtSessionOptions*, const char*, const char*);
  void* from_131[39];
  OrtStatus* (*SessionOptionsAppendExecutionProvider_TensorRT_V2)(
      OrtSessionOptions*, const OrtTensorRTProviderOptionsV2*);
  OrtStatus* (*CreateTensorRTProviderOptions)(OrtTensorRTProviderOptionsV2**);
  OrtStatus* (*UpdateTensorRTProviderOptions)(OrtTensorRTProviderOptionsV2*, const char* const*,
                                              const char* const*, size_t);
  void* from_173[1];
  void (*ReleaseTensorRTProviderOptions)(OrtTensorRTProviderOptionsV2*);
  void* from_175[17];
  OrtStatus* (*HasValue)(const OrtValue*, int*);
  void* from_193[11];
  OrtStatus* (*SessionOptionsAppendExecutionProvider_CUDA_V2)(OrtSessionOptions*,
                                                              const OrtCUDAProviderOptionsV2*);
  OrtStatus* (*CreateCUDAProviderOptions)(OrtCUDAProviderOptionsV2**);
  OrtStatus* (*UpdateCUDAProviderOptions)(OrtCUDAProviderOptionsV2*, const char* const*,
                                          const char* const*, size_t);
  void* from_207[1];
  void (*ReleaseCUDAProviderOptions)(OrtCUDAProviderOptionsV2*);
  void* from_209[7];
  OrtStatus* (*SessionOptionsAppendExecutionProvider)(OrtSessionOptions*, const char*,
                                                      const char* const*, const char* const*,
                                                      size_t);
};

struct OrtApiBase {
  const OrtApi* (*GetApi)(uint32_t);
  const char* (*GetVersionString)();
};

extern "C" const OrtApiBase* OrtGetApiBase();
