// Graphs, whose kernel nodes keep a copy of each parameter.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "dryrun/handles.h"
#include "dryrun/trace.h"

namespace dryrun {

struct UserObject;

// A launch that has been checked.
struct KernelCall {
  CUfunction function = nullptr;  // null for a kernel that is compiled into a library
  Dim3 grid{};
  Dim3 block{};
  unsigned shared = 0;
  std::vector<CUlaunchAttribute> attributes{};
  std::vector<std::string> params{};

  std::vector<std::string> params_in_hex() const;
};

// Throws the Failure that cuLaunchKernelEx would return. The stream is not looked at.
KernelCall check_launch(const CUlaunchConfig& config, CUfunction function, void** params,
                        void** extra);

struct Node {
  CUgraphNode handle;
  CUgraphNodeType type;
  KernelCall kernel{};
};

// What an allocation node allocates at each replay. The address lasts as long as the graph.
struct GraphMemory {
  std::uint64_t base;
  bool freed_by_graph = false;
  bool allocated = false;  // by a replay, and not freed since

  explicit GraphMemory(std::uint64_t base) : base(base) {}
  GraphMemory(const GraphMemory&) = delete;
  GraphMemory& operator=(const GraphMemory&) = delete;
  ~GraphMemory();
};

// Nodes are kept in the order of their making. Dependencies are not kept.
struct Graph {
  CUgraph handle = nullptr;
  std::vector<Node> nodes;
  double milliseconds = 0;
  std::vector<std::shared_ptr<UserObject>> owned;
  std::vector<std::shared_ptr<GraphMemory>> memory;

  Node& add(CUgraphNodeType type);
};
using Graphs = Handles<CUgraph, Graph>;

CUgraph create_graph();
void destroy_graph(CUgraph graph);

}  // namespace dryrun
