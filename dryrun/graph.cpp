// Captured graphs, their replay, and the user objects that they own.
#include <algorithm>

#include "dryrun/module.h"
#include "dryrun/stream.h"
#include "dryrun/trace.h"

namespace dryrun {

struct UserObject {
  void* pointer;
  CUhostFn destroy;

  UserObject(void* pointer, CUhostFn destroy) : pointer(pointer), destroy(destroy) {}
  UserObject(const UserObject&) = delete;
  UserObject& operator=(const UserObject&) = delete;
  ~UserObject() { destroy(pointer); }
};

namespace {

// One element for each reference that the caller holds.
using UserObjects = Handles<CUuserObject, std::vector<std::shared_ptr<UserObject>>>;
using Executables = Handles<CUgraphExec, Graph>;

}  // namespace

DRYRUN_API CUresult cuUserObjectCreate(CUuserObject* object, void* pointer, CUhostFn destroy,
                                       unsigned references, unsigned flags) {
  return call([&] {
    require(object && destroy && references > 0 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    *object =
        UserObjects::add(std::vector(references, std::make_shared<UserObject>(pointer, destroy)));
  });
}

DRYRUN_API CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  return call([&] {
    auto& references = UserObjects::get(object, CUDA_ERROR_INVALID_VALUE);
    require(count > 0 && count <= references.size());
    references.resize(references.size() - count);
    if (references.empty()) UserObjects::remove(object);
  });
}

DRYRUN_API CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                            unsigned flags) {
  return call([&] {
    require(count > 0 && flags <= CU_GRAPH_USER_OBJECT_MOVE);
    Graphs::get(graph, CUDA_ERROR_INVALID_VALUE)
        .owned.push_back(UserObjects::get(object, CUDA_ERROR_INVALID_VALUE).back());
    if (flags) must(cuUserObjectRelease(object, count));
  });
}

DRYRUN_API CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return call([&] {
    require(flags == 0);
    out(graph) = Graphs::add({});
  });
}

// A node's handle is its number, counted from 1.
DRYRUN_API CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph handle, const CUgraphNode*,
                                         std::size_t, const CUDA_KERNEL_NODE_PARAMS* params) {
  return call([&] {
    Graph& graph = Graphs::get(handle, CUDA_ERROR_INVALID_VALUE);
    require(Functions::contains(out(params).func));
    graph.kernels.push_back(params->func);
    out(node) = reinterpret_cast<CUgraphNode>(++graph.nodes);
  });
}

DRYRUN_API CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                                   const CUDA_KERNEL_NODE_PARAMS* params) {
  return call([&] {
    Graph& graph = Executables::get(executable, CUDA_ERROR_INVALID_VALUE);
    const std::size_t index = reinterpret_cast<std::size_t>(node) - 1;
    require(index < graph.kernels.size() && Functions::contains(out(params).func));
    graph.kernels[index] = params->func;
  });
}

DRYRUN_API CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  if (nodes) return refuse("listing a graph's nodes");
  return call([&] { out(count) = Graphs::get(graph, CUDA_ERROR_INVALID_VALUE).nodes; });
}

DRYRUN_API CUresult cuGraphDestroy(CUgraph graph) {
  return call([&] { Graphs::remove(graph, CUDA_ERROR_INVALID_VALUE); });
}

DRYRUN_API CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph,
                                       unsigned long long /*flags*/) {
  return call(
      [&] { out(executable) = Executables::add(Graphs::get(graph, CUDA_ERROR_INVALID_VALUE)); });
}

DRYRUN_API CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return call([&] { Executables::remove(executable, CUDA_ERROR_INVALID_VALUE); });
}

DRYRUN_API CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return call([&] {
    const Graph& graph = Executables::get(executable, CUDA_ERROR_INVALID_VALUE);
    // A GPU would jump into freed code.
    require(std::ranges::all_of(graph.kernels, Functions::contains), CUDA_ERROR_INVALID_HANDLE);
    if (enqueue(stream, graph.milliseconds)) must(refuse("capturing a graph launch"));
    Record()
        .text("event", "graph_launch")
        .number("stream", reinterpret_cast<std::int64_t>(stream))
        .number("nodes", static_cast<std::int64_t>(graph.nodes))
        .write();
  });
}

}  // namespace dryrun
