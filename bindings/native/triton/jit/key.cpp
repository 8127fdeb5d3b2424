#include "bindings/native/triton/jit/key.h"

#include <utility>

#include "bindings/native/cpython/errors.h"
#include "bindings/native/triton/jit/device_caches.h"
#include "bindings/native/triton/state.h"
#include "signature/triton_type.h"

namespace kernlaunch {
namespace {

// Each item of a key starts with one of these. Adding 1 marks a multiple of 16.
enum Tag : std::uint8_t {
  kInt32 = 0,
  kInt64 = 2,
  kOne = 4,
  kNone,
  kBool,
  kFloat,
  kTuple,
  kDescriptor,
  kFromTriton,
  kConstantBool,
  kConstantInt,
  kConstantFloat,
  kConstantText,
  kConstantDtype,
  kConstantFunction,
  kConstantWrapped,
  kConstantOther,
  kConstantRepr,
  kTensor = 0x80,  // with the dtype in the six bits above the lowest
};

constexpr int kMaxDepth = 64;

std::uint8_t aligned(const Rule& rule, std::uint64_t value) {
  return rule.on_alignment & (value % 16 == 0);
}

std::uint8_t tensor_tag(const Rule& rule, const CudaTensor& tensor) {
  return kTensor | tensor.dtype << 1 | aligned(rule, tensor.address);
}

// NumPy's floats and the like, whose zeros are equal whatever their sign.
bool is_float_like(PyObject* value) {
  const PyNumberMethods* methods = Py_TYPE(value)->tp_as_number;
  return methods && methods->nb_float && !methods->nb_index && !PySequence_Check(value);
}

Word float_bits(PyObject* value) {
  const double number = PyFloat_AsDouble(value);
  if (number == -1.0 && PyErr_Occurred()) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) nb::raise_python_error();
    PyErr_Clear();
  }
  return std::bit_cast<Word>(number);
}

// Null for anything but a namedtuple. Its name and fields stand for its class, which a program may
// make anew for each call.
nb::object fields_of(PyObject* value) {
  if (PyTuple_CheckExact(value) || !PyTuple_Check(value)) return {};
  nb::object fields = class_attr(Py_TYPE(value), names._fields);
  return fields && PyTuple_CheckExact(fields.ptr()) ? std::move(fields) : nb::object();
}

void append_fingerprint(std::string& bytes, PyObject* value, int depth) {
  const auto append = [&](Word word) { bytes.append(reinterpret_cast<char*>(&word), sizeof word); };
  if (PyUnicode_CheckExact(value) || value == Py_None || depth > kMaxDepth) return;
  if (PyLong_CheckExact(value)) return bytes.push_back('i');
  if (const nb::object fields = fields_of(value)) {
    bytes += Py_TYPE(value)->tp_name + text_of(fields);
  } else if (!PyTuple_CheckExact(value)) {
    append(reinterpret_cast<Word>(Py_TYPE(value)));
  }
  if (PyTuple_Check(value)) {
    for (PyObject* item : items_of(value)) append_fingerprint(bytes, item, depth + 1);
  } else if (Py_IS_TYPE(value, as_type(triton_state.constexpr_class))) {
    append_fingerprint(bytes, get_attr(value, names.value).ptr(), depth + 1);
  } else if (is_float_like(value)) {
    append(float_bits(value));
  }
}

}  // namespace

nb::object fingerprint(nb::handle value) {
  std::string bytes;
  append_fingerprint(bytes, value.ptr(), 0);
  return nb::bytes(bytes.data(), bytes.size());
}

std::uint32_t id_in(nb::handle ids, nb::handle constant) {
  static std::atomic<std::uint32_t> next = 0;
  nb::object id = lookup(ids, constant.ptr());
  if (!id) id = ids.attr("setdefault")(constant, next++);
  return read_int64(id.ptr());
}

// Triton's memo of keys owns these, so that we hold a user's object for no longer than Triton does.
std::uint32_t KeyReader::id_in_memo(nb::handle constant) const {
  const DeviceCaches caches(get_attr(context_.kernel, names.device_caches), context_.device);
  const nb::object memo = caches ? nb::borrow(caches.key_memo) : nb::dict();
  return id_in(memo, nb::make_tuple(constant, fingerprint(constant)));
}

// Where reading has got to. Passed by value, so that each loop below keeps it in registers.
struct KeyReader::Cursor {
  PyObject* const* value;
  const Rule* rule;
  std::uint8_t* key;
  Word* word;
};

// Most arguments never leave these two loops. This one makes no call.
[[gnu::always_inline]] inline KeyReader::Cursor KeyReader::read_ints(Cursor at,
                                                                     PyObject* const* end,
                                                                     std::size_t step) {
  for (std::int64_t number = 0; at.value != end; ++at.value, at.rule += step) {
    const Rule& rule = *at.rule;
    if (!read_small_int(*at.value, number)) [[unlikely]] {
      if (*at.value != Py_None || rule.mode == Rule::Mode::Annotated) break;
      *at.key++ = kNone;
    } else if (rule.mode == Rule::Mode::Constexpr) {
      const Word item = number << 8 | kConstantInt;
      std::memcpy(at.key, &item, sizeof item);
      at.key += 1 + sizeof(std::int32_t);
    } else if (rule.mode == Rule::Mode::Annotated) [[unlikely]] {
      break;
    } else if (number == 1 && rule.on_value) [[unlikely]] {
      *at.key++ = kOne;
    } else {
      *at.key++ = kInt32 + aligned(rule, number);
      *at.word++ = number;
    }
  }
  return at;
}

[[gnu::always_inline]] inline KeyReader::Cursor KeyReader::read_tensors(Cursor at,
                                                                        PyObject* const* end,
                                                                        std::size_t step) {
  for (CudaTensor tensor; at.value != end; ++at.value, at.rule += step) {
    if (at.rule->mode != Rule::Mode::Inferred || PyLong_CheckExact(*at.value) ||
        !tensor_reader().read(*at.value, tensor)) [[unlikely]] {
      break;
    }
    *at.key++ = tensor_tag(*at.rule, tensor);
    *at.word++ = tensor.address;
    if (tensor.device != device_) [[unlikely]] {
      is_packed_ = false;
    }
  }
  return at;
}

// `step` is 1 where each value has a rule of its own, and 0 where they share one.
void KeyReader::read_many(const Rule* rules, std::size_t step, Objects values) {
  PyObject* const* end = values.data() + values.size();
  Cursor at{values.data(), rules, nullptr, nullptr};
  while (at.value != end) {
    PyObject* const* start = at.value;
    at.key = key_.data() + key_size_;
    at.word = frame_.data() + word_count_;
    at = read_ints(read_tensors(at, end, step), end, step);
    key_size_ = at.key - key_.data();
    word_count_ = at.word - frame_.data();
    if (at.value != start) continue;
    if (step) position_ = at.value - values.data();
    read_rare(*at.rule, *at.value++);
    at.rule += step;
  }
}

void KeyReader::read_arguments(const Rule* rules, Objects values) {
  read_many(rules, 1, values);
  position_ = values.size();
}

void KeyReader::read_rare(Rule rule, PyObject* value) {
  switch (rule.mode) {
    case Rule::Mode::Constexpr:
      return read_constant(value);
    case Rule::Mode::Inferred:
      return read_inferred(rule, value);
    case Rule::Mode::Annotated:
      return read_annotated(rule, value);
  }
}

void KeyReader::read_inferred(Rule rule, PyObject* value) {
  if (PyFloat_CheckExact(value)) return put_word(kFloat, float32_bits(PyFloat_AS_DOUBLE(value)));
  if (PyBool_Check(value)) return put_word(kBool, value == Py_True);
  if (PyLong_CheckExact(value)) {
    int overflow = 0;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
    const Tag tag = std::in_range<std::int32_t>(number) ? kInt32 : kInt64;
    if (!overflow) return put_word(tag + aligned(rule, number), number);
  } else if (PyTuple_Check(value)) {
    static constexpr Rule kMembers;  // always fully specialised
    return read_tuple(value, [&](Objects items) { read_many(&kMembers, 0, items); });
  } else if (Py_IS_TYPE(value, as_type(triton_state.constexpr_class))) {
    return read_constant(value);
  } else if (read_descriptor(value) || read_function(value)) {
    return;
  }
  ask_triton(rule, value);
}

// The annotation decides the bytes. The value's class still counts, but for floats and bools.
void KeyReader::read_annotated(Rule rule, PyObject* value) {
  const std::size_t at = word_count_;
  if (rule.kind != Kind::Bool && !is_float(rule.kind)) {
    rule.mode = Rule::Mode::Inferred;
    read_many(&rule, 0, {&value, 1});
  }
  const bool is_tensor =
      word_count_ > at && key_[key_size_ - 1] >= kTensor && !PyTuple_Check(value);
  word_count_ = at + 1;
  std::int64_t number = 0;
  if ((rule.kind == Kind::Int32 || rule.kind == Kind::Int64) && read_small_int(value, number)) {
    frame_[at] = number;
  } else if (rule.kind == Kind::Float32 && PyFloat_CheckExact(value)) {
    frame_[at] = read_float32(value);
  } else if (rule.kind == Kind::Bool && PyBool_Check(value)) {
    frame_[at] = value == Py_True;
  } else if (rule.kind != Kind::Pointer || !is_tensor) {
    is_packed_ = false;
  }
}

bool KeyReader::read_descriptor(PyObject* value) {
  if (!Py_IS_TYPE(value, as_type(triton_state.descriptor_class))) return false;
  CudaTensor base;
  if (!tensor_reader().read(get_attr(value, names.base).ptr(), base)) return false;
  const nb::object block = get_attr(value, names.block_shape);
  if (!PyList_CheckExact(block.ptr()) && !PyTuple_CheckExact(block.ptr())) return false;

  std::array<std::uint32_t, kMaxDescriptorRank> sizes{};
  const auto held = snapshot_items(block);
  const Objects given = items_of(held.ptr());
  if (given.size() > sizes.size()) return false;
  for (std::size_t i = 0; i < given.size(); ++i) {
    std::int64_t size = 0;
    if (!read_small_int(given[i], size) || size < 1) return false;
    sizes[i] = size;
  }
  put_tagged(kDescriptor, static_cast<std::uint8_t>(base.dtype));
  put(sizes.data(), sizeof sizes);
  is_packed_ = false;
  return true;
}

// Triton keys a JIT function by the hash of its source, which the function caches.
bool KeyReader::read_function(PyObject* value) {
  if (!class_attr(Py_TYPE(value), names.cache_key).is(triton_state.cache_key_property)) {
    return false;
  }
  nb::object hash = get_attr(value, names.hash);
  if (hash.is_none()) hash = get_attr(value, names.cache_key);
  put_tagged(kConstantFunction, id_of(hash));
  return true;
}

// Subclasses, duck types and the rest get the class that Triton's own specialiser gives them.
void KeyReader::ask_triton(Rule rule, PyObject* value) {
  is_packed_ = false;
  const std::array<PyObject*, 5> args{context_.backend.ptr(), value, Py_False,
                                      rule.on_value ? Py_True : Py_False,
                                      rule.on_alignment ? Py_True : Py_False};
  const nb::object answer =
      own(PyObject_Vectorcall(triton_state.specialize.ptr(), args.data(), args.size(), nullptr));
  put_tagged(kFromTriton, std::uint8_t{});
  read_constant(answer.ptr());
}

void KeyReader::read_tuple_class(nb::handle tuple) {
  if (const nb::object fields = fields_of(tuple.ptr())) {
    put_id(id_of(get_attr(tuple.type(), names.__name__)));
    put_id(id_of(fields));
  } else {
    put_id(id_in_memo(tuple.type()));
  }
}

template <typename ReadItems>
void KeyReader::read_tuple(PyObject* tuple, ReadItems read_items) {
  if (++depth_ > kMaxDepth) refuse(PyExc_RecursionError, "is nested too deeply");
  const Objects items = items_of(tuple);
  make_room(items.size());
  put_tagged(kTuple, static_cast<std::uint32_t>(items.size() * 2 + PyTuple_CheckExact(tuple)));
  if (!PyTuple_CheckExact(tuple)) read_tuple_class(tuple);
  read_items(items);
  --depth_;
}

bool KeyReader::read_primitive(PyObject* value) {
  std::int64_t number = 0;
  if (read_small_int(value, number)) {
    put_tagged(kConstantInt, static_cast<std::int32_t>(number));
  } else if (PyBool_Check(value)) {
    put_tagged(kConstantBool, value == Py_True);
  } else if (value == Py_None) {
    key_[key_size_++] = kNone;
  } else if (PyFloat_CheckExact(value)) {
    put_tagged(kConstantFloat, PyFloat_AS_DOUBLE(value));
  } else if (PyUnicode_CheckExact(value)) {
    put_tagged(kConstantText, id_of(value));
  } else {
    return false;
  }
  return true;
}

void KeyReader::read_constant(PyObject* value) {
  if (read_primitive(value)) return;
  if (Py_IS_TYPE(value, as_type(triton_state.dtype_class))) {
    put_tagged(kConstantDtype, id_of(get_attr(value, names.name)));
  } else if (PyTuple_Check(value)) {
    read_tuple(value, [&](Objects items) {
      for (PyObject* item : items) read_constant(item);
    });
  } else if (Py_IS_TYPE(value, as_type(triton_state.constexpr_class))) {
    key_[key_size_++] = kConstantWrapped;
    const nb::object inner = get_attr(value, names.value);
    if (!read_primitive(inner.ptr())) read_by_equality(inner.ptr());
  } else if (!read_function(value)) {
    read_by_equality(value);
  }
}

// As Triton's own memo of keys does it.
void KeyReader::read_by_equality(PyObject* value) { put_tagged(kConstantOther, id_in_memo(value)); }

// Triton keys options by their repr, so they need not be hashable.
void KeyReader::read_option(PyObject* value) {
  if (!read_primitive(value)) put_tagged(kConstantRepr, id_of(own(PyObject_Repr(value))));
}

}  // namespace kernlaunch
