// Captured graphs, their replay, and the user objects that they own.
#include "dryrun/graph.h"

#include <algorithm>
#include <span>

#include "dryrun/limit.h"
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

struct Executable {
  Graph graph;
  bool frees_on_launch;
  bool is_traced = false;  // whether the trace has the kernels as they are now
};
using Executables = Handles<CUgraphExec, Executable>;

struct NodeEntry {
  CUgraph graph;
  std::size_t index;
  std::vector<void*> param_pointers{};  // for cuGraphKernelNodeGetParams to hand out
};
using Nodes = Handles<CUgraphNode, NodeEntry>;

Graph& graph_of(CUgraph handle) { return Graphs::get(handle, CUDA_ERROR_INVALID_VALUE); }

Executable& executable_of(CUgraphExec handle) {
  return Executables::get(handle, CUDA_ERROR_INVALID_VALUE);
}

// `graph` is the node's own, or an executable's copy of it.
Node& node_in(Graph& graph, CUgraphNode handle) {
  const std::size_t index = Nodes::get(handle, CUDA_ERROR_INVALID_VALUE).index;
  require(index < graph.nodes.size() && graph.nodes[index].handle == handle);
  return graph.nodes[index];
}

Node& node_of(CUgraphNode handle) {
  return node_in(graph_of(Nodes::get(handle, CUDA_ERROR_INVALID_VALUE).graph), handle);
}

KernelCall& kernel_of(Node& node) {
  require(node.type == CU_GRAPH_NODE_TYPE_KERNEL);
  if (!node.kernel.function) must(refuse("the parameters of a library's own kernel"));
  return node.kernel;
}

// Both versions of the parameters have the same fields. A node keeps its attributes.
template <typename Params>
KernelCall read_kernel(const Params& params, std::vector<CUlaunchAttribute> attributes = {}) {
  CUfunction function = params.func;
  if (!function) {
    const Context& context = params.ctx ? live_context(params.ctx) : current_context();
    function = function_for(reinterpret_cast<CUfunction>(params.kern), context.device);
  }
  function = function_for(function, current_context().device);
  require(Functions::contains(function));
  const CUlaunchConfig config{params.gridDimX,       params.gridDimY,
                              params.gridDimZ,       params.blockDimX,
                              params.blockDimY,      params.blockDimZ,
                              params.sharedMemBytes, nullptr,
                              attributes.data(),     static_cast<unsigned>(attributes.size())};
  return check_launch(config, function, params.kernelParams, params.extra);
}

template <typename Params>
void update_executable(CUgraphExec handle, CUgraphNode node, const Params& params) {
  Executable& executable = executable_of(handle);
  KernelCall& kernel = kernel_of(node_in(executable.graph, node));
  KernelCall updated = read_kernel(params, kernel.attributes);
  require(Functions::get(updated.function).device == Functions::get(kernel.function).device);
  kernel = std::move(updated);
  executable.is_traced = false;
}

const CUDA_KERNEL_NODE_PARAMS_v3& kernel_params(const CUgraphNodeParams* params) {
  if (out(params).type != CU_GRAPH_NODE_TYPE_KERNEL) must(refuse("updating other than a kernel"));
  return params->kernel;
}

std::vector<Record> describe_kernels(const Graph& graph) {
  std::vector<Record> kernels;
  for (const Node& node : graph.nodes) {
    if (!node.kernel.function) continue;
    kernels.push_back(Record()
                          .text("kernel", Functions::get(node.kernel.function).name)
                          .dims("grid", node.kernel.grid)
                          .dims("block", node.kernel.block)
                          .number("shared", node.kernel.shared)
                          .texts("params", node.kernel.params_in_hex()));
  }
  return kernels;
}

}  // namespace

Node& Graph::add(CUgraphNodeType type) {
  return nodes.emplace_back(Node{Nodes::add({handle, nodes.size()}), type});
}

CUgraph create_graph() {
  CUgraph handle = Graphs::add({});
  Graphs::get(handle).handle = handle;
  return handle;
}

void destroy_graph(CUgraph graph) {
  for (const Node& node : graph_of(graph).nodes) Nodes::remove(node.handle);
  Graphs::remove(graph);
}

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
    graph_of(graph).owned.push_back(UserObjects::get(object, CUDA_ERROR_INVALID_VALUE).back());
    if (flags) must(cuUserObjectRelease(object, count));
  });
}

DRYRUN_API CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return call([&] {
    require(flags == 0);
    out(graph) = create_graph();
  });
}

DRYRUN_API CUresult cuGraphAddKernelNode(CUgraphNode* result, CUgraph handle,
                                         const CUgraphNode* dependencies, std::size_t count,
                                         const CUDA_KERNEL_NODE_PARAMS* params) {
  return call([&] {
    Graph& graph = graph_of(handle);
    require(result && (dependencies || count == 0));
    for (CUgraphNode dependency : std::span(dependencies, count)) node_in(graph, dependency);
    KernelCall kernel = read_kernel(out(params));
    Node& node = graph.add(CU_GRAPH_NODE_TYPE_KERNEL);
    node.kernel = std::move(kernel);
    *result = node.handle;
  });
}

DRYRUN_API CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* result, std::size_t* count) {
  return call([&] {
    const auto& nodes = graph_of(graph).nodes;
    const std::size_t room = result ? out(count) : 0;
    for (std::size_t i = 0; i < room; ++i) result[i] = i < nodes.size() ? nodes[i].handle : nullptr;
    out(count) = result ? std::min(room, nodes.size()) : nodes.size();
  });
}

DRYRUN_API CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return call([&] { out(type) = node_of(node).type; });
}

DRYRUN_API CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* params) {
  return call([&] {
    KernelCall& kernel = kernel_of(node_of(node));
    auto& pointers = Nodes::get(node).param_pointers;
    pointers.clear();
    for (std::string& bytes : kernel.params) pointers.push_back(bytes.data());
    const auto& [function, grid, block, shared, attributes, values] = kernel;
    out(params) = {function, grid[0], grid[1],         grid[2], block[0], block[1],
                   block[2], shared,  pointers.data(), nullptr, nullptr,  nullptr};
  });
}

DRYRUN_API CUresult cuGraphKernelNodeSetParams(CUgraphNode node,
                                               const CUDA_KERNEL_NODE_PARAMS* params) {
  return call([&] {
    KernelCall& kernel = kernel_of(node_of(node));
    kernel = read_kernel(out(params), kernel.attributes);
  });
}

DRYRUN_API CUresult cuGraphNodeSetParams(CUgraphNode node, CUgraphNodeParams* params) {
  return call([&] {
    KernelCall& kernel = kernel_of(node_of(node));
    kernel = read_kernel(kernel_params(params), kernel.attributes);
  });
}

DRYRUN_API CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                                   const CUDA_KERNEL_NODE_PARAMS* params) {
  return call([&] { update_executable(executable, node, out(params)); });
}

DRYRUN_API CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                             CUgraphNodeParams* params) {
  return call([&] { update_executable(executable, node, kernel_params(params)); });
}

DRYRUN_API CUresult cuGraphDestroy(CUgraph graph) {
  return call([&] { destroy_graph(graph); });
}

DRYRUN_API CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph,
                                       unsigned long long flags) {
  return call([&] {
    const bool frees_on_launch = flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    out(executable) = Executables::add({graph_of(graph), frees_on_launch});
  });
}

DRYRUN_API CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return call([&] { Executables::remove(executable, CUDA_ERROR_INVALID_VALUE); });
}

DRYRUN_API CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream) {
  return call([&] {
    Executable& executable = executable_of(handle);
    const Graph& graph = executable.graph;
    for (const Node& node : graph.nodes) {
      // A GPU would jump into freed code.
      if (node.kernel.function) Functions::get(node.kernel.function);
    }
    for (const auto& memory : graph.memory) {
      require(!memory->allocated || executable.frees_on_launch);
    }
    spend_launch();
    if (enqueue(stream, graph.milliseconds)) must(refuse("capturing a graph launch"));
    for (const auto& memory : graph.memory) memory->allocated = !memory->freed_by_graph;
    Record record;
    record.text("event", "graph_launch")
        .number("stream", reinterpret_cast<std::int64_t>(stream))
        .number("nodes", static_cast<std::int64_t>(graph.nodes.size()));
    if (!std::exchange(executable.is_traced, true)) {
      record.objects("kernels", describe_kernels(graph));
    }
    record.write();
  });
}

}  // namespace dryrun
