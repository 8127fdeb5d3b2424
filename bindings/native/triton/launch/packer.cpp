#include "bindings/native/triton/launch/packer.h"

#include <algorithm>
#include <cstring>

#include "bindings/native/convert/values.h"
#include "bindings/native/cpython/errors.h"
#include "bindings/native/triton/state.h"
#include "signature/triton_type.h"

namespace kernlaunch {
namespace {

// Some releases refuse a NumPy integer for an unsigned parameter, and so do we under them.
bool needs_plain_int(Kind kind) {
  if (kind == Kind::UInt64) return !triton_state.uint64_takes_index;
  return (kind == Kind::Bool || is_unsigned(kind)) && !triton_state.narrow_unsigned_takes_index;
}

void pack_other_value(Kind kind, PyObject* item, Word* out) {
  if (kind == Kind::TensorMap) {
    std::memcpy(out, static_cast<const void*>(&read_tensor_map(item)), sizeof(CUtensorMap));
  } else if (is_float(kind)) {
    *out = convert_float(kind, item);
  } else if (PyLong_Check(item) || !needs_plain_int(kind)) {
    *out = convert_integer(kind, item);
  } else {
    refuse(PyExc_TypeError, "is ", name_of(kind), ", and takes a plain int, not ", describe(item));
  }
}

}  // namespace

struct Packer::Builder {
  Packer& packer;
  Signature& signature;
  nb::handle metas;

  static Op op_for(Kind kind) {
    switch (kind) {
      case Kind::Pointer:
        return Op::Pointer;
      case Kind::Int32:
        return Op::Int32;
      case Kind::Int64:
        return Op::Int64;
      case Kind::Float32:
        return Op::Float32;
      default:
        return Op::OtherValue;
    }
  }

  // False for a constexpr.
  bool fill(Step& step, nb::handle type) {
    if (PyTuple_Check(type.ptr())) {
      step.op = Op::Tuple;
      step.detail =
          add_group(type, [](std::size_t i) { return "item " + std::to_string(i) + ' '; });
      return true;
    }
    const TritonType parsed = parse_triton_type(nb::cast<const char*>(type));
    step.word = signature.params.size();
    if (parsed.form == TritonType::Form::Value) {
      step.op = op_for(parsed.kind);
      step.kind = parsed.kind;
      signature.append(parsed.kind);
    } else if (parsed.form == TritonType::Form::Descriptor) {
      step.op = Op::Descriptor;
      step.detail = packer.descriptors_.size();
      const nb::object meta = is_true(metas) ? nb::object(metas[step.detail]) : nb::none();
      packer.descriptors_.emplace_back(parsed.rank, meta).append_params(signature);
    }
    return parsed.form != TritonType::Form::Constexpr;
  }

  template <typename Label>
  std::uint32_t add_group(nb::handle types, Label label_of) {
    const std::uint32_t index = packer.groups_.size();
    packer.groups_.emplace_back();
    Group group;
    for (const nb::handle type : types) {
      Step step{Op::Tuple, Kind::Pointer, static_cast<std::uint32_t>(group.count++), 0, 0};
      try {
        if (!fill(step, type)) continue;
      } catch (const std::exception&) {
        rethrow_with_prefix(label_of(step.item));
      }
      group.needed = group.count;
      group.steps.push_back(step);
      group.labels.push_back(label_of(step.item));
    }
    packer.groups_[index] = std::move(group);
    return index;
  }
};

Packer::Packer(nb::handle labels, nb::handle types, nb::handle descriptor_metas, bool exact_count,
               Signature& signature)
    : exact_count_(exact_count) {
  Builder{*this, signature, descriptor_metas}.add_group(
      types, [&](std::size_t i) { return "argument '" + text_of(nb::object(labels[i])) + "' "; });
  if (is_true(descriptor_metas) && nb::len(descriptor_metas) != descriptors_.size()) {
    refuse(PyExc_AssertionError, "has ", descriptors_.size(), " descriptors, and metadata for ",
           nb::len(descriptor_metas));
  }
}

void Packer::place(const FrameLayout& layout) {
  for (Group& group : groups_) {
    for (Step& step : group.steps) {
      if (step.op != Op::Tuple) step.word = layout.word_of(step.word);
    }
  }
}

void Packer::pack_group(const Group& group, PyObject* const* items, Word* frame, int device) const {
  const Step* step = group.steps.data();
  try {
    for (const Step* end = step + group.steps.size(); step != end; ++step) {
      PyObject* item = items[step->item];
      if (step->op == Op::Int32) [[likely]] {
        frame[step->word] = read_int32(item);
      } else if (step->op == Op::Pointer) [[likely]] {
        frame[step->word] = read_pointer(item, device);
      } else {
        pack_rare(*step, item, frame, device);
      }
    }
  } catch (const std::exception&) {
    rethrow_with_prefix(group.labels[step - group.steps.data()]);
  }
}

void Packer::pack_rare(const Step& step, PyObject* item, Word* frame, int device) const {
  Word* out = frame + step.word;
  switch (step.op) {
    case Op::Int64:
      *out = read_int64(item);
      break;
    case Op::Float32:
      *out = read_float32(item);
      break;
    case Op::Descriptor:
      descriptors_[step.detail].pack(item, out, device);
      break;
    case Op::Tuple:
      pack_tuple(groups_[step.detail], item, frame, device);
      break;
    default:
      pack_other_value(step.kind, item, out);
  }
}

void Packer::pack_tuple(const Group& group, PyObject* item, Word* frame, int device) const {
  if (!PySequence_Check(item)) {
    refuse(PyExc_TypeError, "is a tuple of ", group.count, ", and was given ", describe(item));
  }
  // A list is copied, since reading one of its items could change it.
  const nb::object tuple = PyTuple_Check(item) ? nb::borrow(item) : own(PySequence_Tuple(item));
  const Objects items = items_of(tuple.ptr());
  if (!takes(group, items.size())) {
    refuse(PyExc_TypeError, "is a tuple of ", group.count, ", and was given ", items.size(),
           " items");
  }
  pack_group(group, items.data(), frame, device);
}

void Packer::refuse_count(std::size_t given) const {
  const Group& call = groups_[0];
  const auto missing =
      std::ranges::find_if(call.steps, [&](auto step) { return step.item >= given; });
  refuse(PyExc_TypeError, "takes ", call.count, " arguments, constexprs included, and was given ",
         given,
         missing == call.steps.end()
             ? ""
             : ": " + call.labels[missing - call.steps.begin()] + "is missing");
}

}  // namespace kernlaunch
