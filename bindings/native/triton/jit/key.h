// Reads each argument once: its class into the key, and its value into the frame.
#pragma once

#include <cstring>
#include <string_view>

#include "bindings/native/convert/values.h"
#include "bindings/native/triton/jit/binding.h"

namespace kernlaunch {

// A number for a constant that a key cannot spell out, kept in the dict `ids`. Equal objects get
// the same number, and no number is given twice in a process.
std::uint32_t id_in(nb::handle ids, nb::handle constant);

// What reading a key needs of one kernel on one device.
struct KeyContext {
  nb::handle kernel;  // the JITFunction, which is alive during its calls
  nb::object device;
  nb::object backend;
  nb::dict ids;  // of text, and never of a user's object
};

// Two calls with the same key get the same key from Triton. The reverse need not hold.
class KeyReader {
 public:
  // `device` is that of the current context. `room` counts the parameters and the options.
  KeyReader(const KeyContext& context, int device, std::size_t room)
      : context_(context), device_(device) {
    make_room(room + 2);
  }

  void put_id(std::uint32_t id) { put(&id, sizeof id); }

  // These run Python for unusual values, and throw what it raises.
  void read_arguments(const Rule* rules, Objects values);
  void read_option(PyObject* value);

  // Pads the key to whole words, which hash and compare fastest.
  void finish() {
    const Word zero = 0;
    put(&zero, sizeof zero);
    key_size_ = (key_size_ - 1) / sizeof zero * sizeof zero;
  }

  std::string_view key() const { return {reinterpret_cast<const char*>(key_.data()), key_size_}; }

  // The frame holds one word for each parameter, but only where is_packed().
  bool is_packed() const { return is_packed_; }
  std::size_t word_count() const { return word_count_; }
  Word* frame() { return frame_.data(); }

  // The parameter that was being read when Python raised.
  std::size_t position() const { return position_; }

 private:
  static constexpr std::size_t kBytesPerItem = 24;

  void make_room(std::size_t items) {
    room_ += items;
    key_.reserve(room_ * kBytesPerItem, key_size_);
    frame_.reserve(room_, word_count_);
  }

  void put(const void* bytes, std::size_t size) {
    std::memcpy(key_.data() + key_size_, bytes, size);
    key_size_ += size;
  }

  template <typename T>
  void put_tagged(std::uint8_t tag, T value) {
    put(&tag, 1);
    put(&value, sizeof value);
  }

  void put_word(std::uint8_t tag, Word word) {
    put(&tag, 1);
    frame_[word_count_++] = word;
  }

  std::uint32_t id_of(nb::handle text) const { return id_in(context_.ids, text); }
  std::uint32_t id_in_memo(nb::handle constant) const;

  struct Cursor;
  static Cursor read_ints(Cursor at, PyObject* const* end, std::size_t step);
  Cursor read_tensors(Cursor at, PyObject* const* end, std::size_t step);
  void read_many(const Rule* rules, std::size_t step, Objects values);
  [[gnu::noinline]] void read_rare(Rule rule, PyObject* value);
  void read_inferred(Rule rule, PyObject* value);
  void read_annotated(Rule rule, PyObject* value);
  bool read_descriptor(PyObject* value);
  bool read_function(PyObject* value);
  void ask_triton(Rule rule, PyObject* value);
  bool read_primitive(PyObject* value);
  void read_constant(PyObject* value);
  void read_by_equality(PyObject* value);
  void read_tuple_class(nb::handle tuple);
  template <typename ReadItems>
  void read_tuple(PyObject* tuple, ReadItems read_items);

  const KeyContext& context_;
  int device_;
  int depth_ = 0;
  bool is_packed_ = true;
  std::size_t room_ = 0;
  std::size_t position_ = 0;
  std::size_t key_size_ = 0;
  std::size_t word_count_ = 0;
  StackBuffer<std::uint8_t, 128 * kBytesPerItem> key_;
  Frame frame_;
};

// Bytes that tell apart values which Python calls equal and Triton compiles differently: 1, 1.0 and
// True, or 0.0 and -0.0.
nb::object fingerprint(nb::handle value);

}  // namespace kernlaunch
