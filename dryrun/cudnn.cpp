// The cuDNN calls behind torch's attention, convolutions, batch norms and recurrent layers. Plain
// descriptors, such as a tensor's, need no GPU and are left to the real library.
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <map>

#include "dryrun/library_call.h"

namespace dryrun {
namespace {

using Opaque = const void*;

// From cudnn_graph.h and cudnn_adv.h.
constexpr int kExecutionFailed = 5000;
constexpr int kHeuristicResults = 202;
constexpr int kEngineConfigEngine = 300;
constexpr int kPlanEngineConfig = 401;
constexpr int kEngineCount = 802;
constexpr int kTypeInt64 = 3;
constexpr int kTypeInt32 = 23;
constexpr int kDataFloat = 0;
constexpr int kDataDouble = 1;
constexpr int kCellLstm = 2;
constexpr int kCellGru = 3;

// torch asks where each weight of a recurrent network lies in one flat buffer. Here a layer's
// matrices come first, in the order of their numbers, and then its biases.
struct Network {
  struct Place {
    std::size_t matrix = 0;  // both in elements
    std::size_t bias = 0;
    int rows = 0;
    int columns = 0;
  };

  int gates;
  bool has_biases;
  int directions;
  int data_type;
  int inputs;
  int hidden;
  int outputs;  // fewer than `hidden`, where they are projected
  int layers;

  std::size_t element_size() const {
    if (data_type == kDataDouble) return 8;
    return data_type == kDataFloat ? 4 : 2;
  }

  int columns(int layer, int matrix) const {
    if (matrix >= gates) return outputs;
    return layer < directions ? inputs : outputs * directions;
  }

  std::size_t matrices_before(int layer, int matrix) const {
    std::size_t size = 0;
    for (int i = 0; i < matrix; ++i) size += std::size_t{1} * hidden * columns(layer, i);
    return size;
  }

  std::size_t start_of(int layer) const {
    const std::size_t biases = has_biases ? std::size_t{2} * gates * hidden : 0;
    const std::size_t projection = outputs < hidden ? std::size_t{1} * outputs * hidden : 0;
    std::size_t size = 0;
    for (int i = 0; i < layer; ++i) size += matrices_before(i, 2 * gates) + biases + projection;
    return size;
  }

  Place place(int layer, int matrix) const {
    if (matrix == 2 * gates) {  // the projection
      return {start_of(layer + 1) - std::size_t{1} * outputs * hidden, 0, outputs, hidden};
    }
    const std::size_t biases = start_of(layer) + matrices_before(layer, 2 * gates);
    return {start_of(layer) + matrices_before(layer, matrix),
            biases + std::size_t{1} * matrix * hidden, hidden, columns(layer, matrix)};
  }
};

Network& network(Opaque descriptor) {
  const std::lock_guard lock(model_mutex());
  return immortal<std::map<Opaque, Network>>()[descriptor];
}

int describe(void* descriptor, int data_type, int rows, int columns) {
  using Setter = int (*)(void*, int, int, const int*, const int*);
  static const auto set = reinterpret_cast<Setter>(
      dlsym(dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD), "cudnnSetTensorNdDescriptor"));
  const std::array sizes{1, rows, columns};
  const std::array strides{rows * columns, columns, 1};
  return set ? set(descriptor, data_type, 3, sizes.data(), strides.data()) : kExecutionFailed;
}

}  // namespace

WORK(cudnnBackendExecute, kExecutionFailed)
WORK(cudnnBatchNormalizationBackwardEx, kExecutionFailed)
WORK(cudnnBatchNormalizationForwardInference, kExecutionFailed)
WORK(cudnnBatchNormalizationForwardTrainingEx, kExecutionFailed)
WORK(cudnnCTCLoss, kExecutionFailed)
WORK(cudnnCTCLoss_v8, kExecutionFailed)
WORK(cudnnRNNBackwardData_v8, kExecutionFailed)
WORK(cudnnRNNBackwardWeights_v8, kExecutionFailed)
WORK(cudnnRNNForward, kExecutionFailed)
WORK(cudnnSpatialTfGridGeneratorBackward, kExecutionFailed)
WORK(cudnnSpatialTfGridGeneratorForward, kExecutionFailed)
WORK(cudnnSpatialTfSamplerBackward, kExecutionFailed)
WORK(cudnnSpatialTfSamplerForward, kExecutionFailed)
SETTING(cudnnBackendDestroyDescriptor)
SETTING(cudnnBackendFinalize)
SETTING(cudnnBackendSetAttribute)
SETTING(cudnnDestroy)
SETTING(cudnnRestoreDropoutDescriptor)
SETTING(cudnnSetDropoutDescriptor)
SETTING(cudnnSetStream)

DRYRUN_API int cudnnCreate(void** handle) { return answer(handle, library_handle()); }
DRYRUN_API int cudnnGetStream(Opaque, void** stream) { return answer(stream, nullptr); }

DRYRUN_API int cudnnBackendCreateDescriptor(int, void** descriptor) {
  return answer(descriptor, library_handle());
}

// Every graph has one engine, which has no knobs or notes and needs no workspace.
DRYRUN_API int cudnnBackendGetAttribute(Opaque, int name, int type, std::int64_t room,
                                        std::int64_t* count, void* values) {
  if (type == kTypeInt64 && room > 0)
    answer(static_cast<std::int64_t*>(values), name == kEngineCount);
  if (type == kTypeInt32 && room > 0) answer(static_cast<std::int32_t*>(values), 0);
  return answer(count, type == kTypeInt32 || type == kTypeInt64 || name == kHeuristicResults ||
                           name == kEngineConfigEngine || name == kPlanEngineConfig);
}

// Sizes of working memory

DRYRUN_API int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(Opaque, int, int, Opaque,
                                                                        Opaque, Opaque, Opaque,
                                                                        Opaque, std::size_t* size) {
  return answer(size, 0);
}

DRYRUN_API int cudnnGetBatchNormalizationBackwardExWorkspaceSize(Opaque, int, int, Opaque, Opaque,
                                                                 Opaque, Opaque, Opaque, Opaque,
                                                                 Opaque, std::size_t* size) {
  return answer(size, 0);
}

DRYRUN_API int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(Opaque, int, int, Opaque,
                                                                    Opaque, std::size_t* size) {
  return answer(size, 0);
}

DRYRUN_API int cudnnGetCTCLossWorkspaceSize(Opaque, Opaque, Opaque, Opaque, Opaque, Opaque, int,
                                            Opaque, std::size_t* size) {
  return answer(size, 0);
}

DRYRUN_API int cudnnGetCTCLossWorkspaceSize_v8(Opaque, int, Opaque, Opaque, Opaque,
                                               std::size_t* size) {
  return answer(size, 0);
}

DRYRUN_API int cudnnDropoutGetStatesSize(Opaque, std::size_t* size) { return answer(size, 16); }

DRYRUN_API int cudnnGetRNNTempSpaceSizes(Opaque, Opaque, int, Opaque, std::size_t* work,
                                         std::size_t* reserve) {
  answer(work, 0);
  return answer(reserve, 0);
}

// Recurrent networks

DRYRUN_API int cudnnSetRNNDescriptor_v8(Opaque descriptor, int, int cell, int bias_mode,
                                        int is_bidirectional, int, int data_type, int, int,
                                        int inputs, int hidden, int projected, int layers) {
  int gates = 1;
  if (cell == kCellLstm) gates = 4;
  if (cell == kCellGru) gates = 3;
  network(descriptor) = {gates,  bias_mode != 0, 1 + is_bidirectional,           data_type,
                         inputs, hidden,         projected ? projected : hidden, layers};
  return kLibrarySuccess;
}

DRYRUN_API int cudnnGetRNNWeightSpaceSize(Opaque, Opaque descriptor, std::size_t* size) {
  const Network& net = network(descriptor);
  return answer(size, net.start_of(net.layers * net.directions) * net.element_size());
}

DRYRUN_API int cudnnGetRNNWeightParams(Opaque, Opaque descriptor, int layer, std::size_t,
                                       char* weights, int number, void* matrix,
                                       void** matrix_address, void* bias, void** bias_address) {
  const Network& net = network(descriptor);
  const Network::Place place = net.place(layer, number);
  const bool has_bias = net.has_biases && number < 2 * net.gates;
  answer(matrix_address, weights + place.matrix * net.element_size());
  answer(bias_address, has_bias ? weights + place.bias * net.element_size() : nullptr);
  int status = matrix ? describe(matrix, net.data_type, place.rows, place.columns) : 0;
  if (status == 0 && bias && has_bias) status = describe(bias, net.data_type, place.rows, 1);
  return status;
}

}  // namespace dryrun
