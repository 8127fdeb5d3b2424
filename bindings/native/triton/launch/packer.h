// From the arguments of a Triton call to a frame, by steps worked out when the kernel is compiled.
#pragma once

#include <string>
#include <vector>

#include "bindings/native/triton/launch/descriptor.h"

namespace kernlaunch {

class Packer {
 public:
  // `types` has one entry for each of `labels`: a Triton type string, or a tuple of entries.
  // The kernel's parameters are appended to `signature`. Unless `exact_count`, a call or a tuple
  // may end after its last run-time value, and surplus values are ignored.
  Packer(nb::handle labels, nb::handle types, nb::handle descriptor_metas, bool exact_count,
         Signature& signature);

  // Learns where the layout puts each parameter.
  void place(const FrameLayout& layout);

  void check_count(Objects args) const {
    if (!takes(groups_[0], args.size())) refuse_count(args.size());
  }

  // `device` is that of the current context. The count must have been checked.
  void pack(Objects args, Word* frame, int device) const {
    pack_group(groups_[0], args.data(), frame, device);
  }

 private:
  enum class Op : std::uint8_t { Pointer, Int32, Int64, Float32, OtherValue, Descriptor, Tuple };

  // Constexprs have no step.
  struct Step {
    Op op;
    Kind kind;
    std::uint32_t item;    // in the enclosing call or tuple
    std::uint32_t word;    // a parameter's index, until place()
    std::uint32_t detail;  // an index into descriptors_ or groups_
  };

  // The call itself, or one tuple in it.
  struct Group {
    std::size_t count = 0;
    std::size_t needed = 0;  // up to and including the last step's item
    std::vector<Step> steps;
    std::vector<std::string> labels;  // one for each step
  };

  struct Builder;

  bool takes(const Group& group, std::size_t given) const {
    return given == group.count || (!exact_count_ && given >= group.needed);
  }

  void pack_group(const Group& group, PyObject* const* items, Word* frame, int device) const;
  [[gnu::noinline]] void pack_rare(const Step& step, PyObject* item, Word* frame, int device) const;
  void pack_tuple(const Group& group, PyObject* item, Word* frame, int device) const;
  [[noreturn, gnu::cold]] void refuse_count(std::size_t given) const;

  bool exact_count_;
  std::vector<Group> groups_;
  std::vector<DescriptorPacker> descriptors_;
};

}  // namespace kernlaunch
