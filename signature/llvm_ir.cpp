// NVPTX LLVM IR, as text. LLVM's bitcode reader ends the process on corrupt input.
#include <llvm/AsmParser/LLParser.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Function.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/ModuleSummaryIndex.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/SourceMgr.h>
#if LLVM_VERSION_MAJOR < 16
#include <llvm/ADT/Triple.h>
#else
#include <llvm/TargetParser/Triple.h>
#endif

#include <algorithm>

#include "signature/ir_limits.h"
#include "signature/own_stack.h"
#include "signature/readers.h"

namespace kernlaunch {
namespace {

constexpr const char* kLayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64";
constexpr const char* kAnnotations = "kept.annotations";

// Properties of one function, by the names that nvvm.annotations gives them.
using Properties = std::map<std::string, std::uint32_t, std::less<>>;

// LLVM upgrades old intrinsics, flags and annotations as it parses, and trusts them to be well
// formed. Under other names of the same length it leaves them alone.
std::string without_upgrades(std::string_view original) {
  std::string text(original);
  for (const std::string_view prefix : {"@llvm.", "!llvm.", "!nvvm."}) {
    for (std::size_t at = text.find(prefix); at != std::string::npos;
         at = text.find(prefix, at + 1)) {
      text.replace(at + 1, 4, "kept");
    }
  }
  return text;
}

std::map<const llvm::Function*, Properties> read_annotations(const llvm::Module& module) {
  std::map<const llvm::Function*, Properties> all;
  const llvm::NamedMDNode* annotations = module.getNamedMetadata(kAnnotations);
  if (!annotations) return all;
  for (const llvm::MDNode* node : annotations->operands()) {
    if (node->getNumOperands() == 0) continue;
    const auto* function = llvm::mdconst::dyn_extract_or_null<llvm::Function>(node->getOperand(0));
    for (unsigned i = 1; function && i + 1 < node->getNumOperands(); i += 2) {
      const auto* key = llvm::dyn_cast_or_null<llvm::MDString>(node->getOperand(i));
      const auto* value =
          llvm::mdconst::dyn_extract_or_null<llvm::ConstantInt>(node->getOperand(i + 1));
      if (key && value) all[function][key->getString().str()] = value->getLimitedValue(~0U);
    }
  }
  return all;
}

// Newer LLVM states these as attributes such as "nvvm.reqntid"="128,1".
std::optional<Dim3> read_dims(const llvm::Function& function, const Properties& properties,
                              const std::string& name, const std::string& old_prefix) {
  llvm::SmallVector<llvm::StringRef, 3> stated;
  function.getFnAttribute("nvvm." + name).getValueAsString().split(stated, ',', -1, false);
  std::optional<Dim3> dims;
  for (unsigned axis = 0; axis < 3; ++axis) {
    const auto old = properties.find(old_prefix + "xyz"[axis]);
    if (axis >= stated.size() && old == properties.end()) continue;
    if (!dims) dims = {1, 1, 1};
    if (axis >= stated.size()) {
      (*dims)[axis] = old->second;
    } else if (stated[axis].trim().getAsInteger(10, (*dims)[axis])) {
      reject("LLVM IR: nvvm.", name, " of '", excerpt(function.getName().str()),
             "' is not a list of numbers");
    }
  }
  return dims;
}

Bounds read_bounds(const llvm::Function& function, const Properties& properties) {
  Bounds bounds;
  if (const auto most = read_dims(function, properties, "maxntid", "maxntid")) {
    bounds.max_threads = volume(*most);
  }
  bounds.required_block = read_dims(function, properties, "reqntid", "reqntid");
  bounds.grid_counts_clusters = function.hasFnAttribute("nvvm.blocksareclusters");
  // Zeros stand for a cluster whose shape is left to the launch.
  const auto cluster = read_dims(function, properties, "cluster_dim", "cluster_dim_");
  bounds.needs_cluster = cluster && !bounds.grid_counts_clusters;
  if (cluster && volume(*cluster)) bounds.required_cluster = cluster;
  if (const auto most = read_dims(function, {}, "maxclusterrank", "")) {
    bounds.max_cluster_blocks = (*most)[0];
  }
  for (const char* name : {"maxclusterrank", "cluster_max_blocks"}) {
    if (const auto old = properties.find(name); old != properties.end()) {
      bounds.max_cluster_blocks = old->second;
    }
  }
  return bounds;
}

Kind kind_of(const llvm::Type& type) {
  if (type.isPointerTy()) return Kind::Pointer;
  if (type.isIntegerTy()) return type.isIntegerTy(1) ? Kind::Bool : Kind::Integer;
  if (type.isHalfTy()) return Kind::Float16;
  if (type.isBFloatTy()) return Kind::BFloat16;
  if (type.isFloatTy()) return Kind::Float32;
  if (type.isDoubleTy()) return Kind::Float64;
  return type.isAggregateType() || type.isVectorTy() ? Kind::Struct : Kind::Unknown;
}

Param read_param(const llvm::Argument& argument, const llvm::DataLayout& layout) {
  llvm::Type* type = argument.hasByValAttr() ? argument.getParamByValType() : argument.getType();
  llvm::SmallPtrSet<llvm::Type*, 8> visited;
  if (!type || !type->isSized(&visited) || layout.getTypeAllocSize(type).isScalable()) return {};
  const std::uint64_t size = layout.getTypeAllocSize(type).getKnownMinValue();
  llvm::Align align = layout.getABITypeAlign(type);
  if (argument.hasByValAttr()) align = std::max(align, argument.getParamAlign().valueOrOne());
  // The data layout may give a type another size, as it does a pointer into shared memory.
  const Kind kind = kind_of(*type);
  const std::uint32_t usual = Param::of(kind).size;
  return {usual && usual != size ? Kind::Unknown : kind,
          static_cast<std::uint32_t>(std::min<std::uint64_t>(size, ~0U)),
          static_cast<std::uint32_t>(align.value())};
}

Kernels parse(std::string_view original) {
  const std::string text = without_upgrades(original);
  llvm::LLVMContext context;
#if LLVM_VERSION_MAJOR == 14
  context.enableOpaquePointers();
#endif
  llvm::Module module("image", context);
  module.setDataLayout(kLayout);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text), {});
  sources.setDiagHandler([](const llvm::SMDiagnostic&, void*) {});  // Warnings would be printed.
  llvm::SMDiagnostic error;
  if (llvm::LLParser(text, sources, error, &module, nullptr, context).Run(false)) {
    reject("LLVM IR line ", error.getLineNo(), ": ", excerpt(error.getMessage().str()),
           " (read by LLVM " LLVM_VERSION_STRING ")");
  }
  const std::string triple = llvm::Triple(module.getTargetTriple()).str();
  if (!triple.empty() && !triple.starts_with("nvptx64")) {
    reject("the LLVM IR is for ", excerpt(triple), ", and not for nvptx64");
  }

  auto annotations = read_annotations(module);
  Kernels kernels;
  for (const llvm::Function& function : module) {
    Properties& properties = annotations[&function];
    const bool is_kernel = function.getCallingConv() == llvm::CallingConv::PTX_Kernel ||
                           function.hasFnAttribute("nvvm.kernel") || properties["kernel"] != 0;
    if (!is_kernel || function.isDeclaration()) continue;
    Signature signature{{}, read_bounds(function, properties)};
    for (const llvm::Argument& argument : function.args()) {
      signature.params.push_back(read_param(argument, module.getDataLayout()));
    }
    const std::string name = function.getName().str();
    if (const std::string fault = fault_in(name, signature); !fault.empty())
      reject("LLVM IR: ", fault);
    kernels.emplace(name, std::move(signature));
  }
  return kernels;
}

}  // namespace

Kernels read_llvm_ir(std::string_view text) {
  check_ir_limits(text);
  // Where definitions form cycles, the order in which LLVM walks them decides how deep it goes.
  // Each level takes a few characters of text, so this bounds the stack for any order.
  const std::size_t stack = std::min<std::size_t>(text.size() * 64, 1 << 30) + (8 << 20);
  Kernels kernels;
  run_on_own_stack(stack, [&] { kernels = parse(text); });
  return kernels;
}

}  // namespace kernlaunch
