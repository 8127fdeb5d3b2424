// Proof that some Python objects have not changed, for about a cycle an object.
#pragma once

#include <cstdint>
#include <vector>

#include "bindings/native/python.h"

namespace kernlaunch {

// A list of memory words, each with the value that it had: a dict's change count, an object's type,
// a list's length. A snapshot owns nothing, so it never keeps a kernel or an argument alive.
//
// That makes the order matter. Watch a container *before* reading from it, and watch only objects
// that you own or that you read from something already watched. holds() stops at the first change,
// so it never reaches an object whose container has let go of it. The GIL protects all of this.
class Snapshot {
 public:
  // False until seal(), and false for good once anything watched has changed.
  bool holds() const {
    if (!sealed_) return false;
    for (const auto& word : words_) {
      if (*word.address != word.value) return false;
    }
    for (const auto& tag : tags_) {
      if (*tag.address != tag.value) return false;
    }
    return true;
  }

  void watch_dict(nb::handle dict);
  void watch_type(PyTypeObject* type);  // its attributes, and those of its bases
  void watch_length(nb::handle list);
  void watch_items(nb::handle list);  // the caller keeps the items alive, lest an address be reused
  void watch_word(const void* address);

  // The object's class and its attributes. Returns its __dict__.
  nb::handle watch_object(nb::handle object);

  void seal() { sealed_ = provable_; }

  // Accepts changes that the caller has just made itself, to dicts whose contents it does not use.
  void forgive();

 private:
  template <typename T>
  struct Expected {
    const T* address;
    T value;
  };
  using AnyWord [[gnu::may_alias]] = std::uintptr_t;
  struct ExpectedWord {
    const AnyWord* address;
    std::uintptr_t value;
  };

  bool sealed_ = false;
  bool provable_ = true;
  std::vector<ExpectedWord> words_;
  std::vector<Expected<unsigned>> tags_;
};

// Borrowed, or null. For dicts with string keys, where a lookup cannot fail.
inline PyObject* lookup(nb::handle dict, PyObject* key) {
  return PyDict_GetItemWithError(dict.ptr(), key);
}

}  // namespace kernlaunch
