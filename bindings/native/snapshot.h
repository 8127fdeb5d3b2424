// Proof that some Python objects have not changed, for about a cycle an object.
#pragma once

#include <cstdint>
#include <vector>

#include "bindings/native/python.h"

namespace kernlaunch {

// Reads attributes without running any Python, so that they last as long as the snapshot holds.
struct WatchedObject {
  PyTypeObject* type;
  nb::handle dict;

  // Borrowed. Null if the attribute is missing, or if a property or __getattribute__ supplies it.
  PyObject* get(PyObject* name) const;

  // True if `name` resolves to the class's `descriptor`, with nothing on the object to hide it.
  bool resolves_to(PyObject* name, nb::handle descriptor) const;
};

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
#pragma GCC unroll 4
    for (const Expected& word : words_) {
      if (*word.address != word.value) return false;
    }
    return true;
  }

  void watch_dict(nb::handle dict);
  void watch_type(PyTypeObject* type);  // its attributes, and those of its bases
  void watch_length(nb::handle list);
  void watch_word(const void* address);

  // The object's class and its attributes.
  WatchedObject watch_object(nb::handle object);

  void seal() { sealed_ = provable_; }

 private:
  using AnyWord [[gnu::may_alias]] = std::uintptr_t;
  struct Expected {
    const AnyWord* address;
    std::uintptr_t value;
  };

  bool sealed_ = false;
  bool provable_ = true;
  std::vector<Expected> words_;
};

// A dict that is handed to a callback, and can tell afterwards whether the callback changed it.
class LentDict {
 public:
  explicit LentDict(nb::object dict);
  LentDict(const LentDict&) = delete;
  LentDict& operator=(const LentDict&) = delete;
  ~LentDict();

  PyObject* ptr() const { return dict_.ptr(); }
  bool unchanged() const { return changes_ && *changes_ == expected_; }

  // A change of our own, which does not count.
  void set(PyObject* key, PyObject* value);

  // For the dict watcher. False if `dict` is not on loan.
  static bool note_change(PyObject* dict);

 private:
  nb::object dict_;
  const std::uint64_t* changes_ = nullptr;
  std::uint64_t expected_ = 0;
  std::uint64_t own_count_ = 0;
  LentDict* next_ = nullptr;
};

// Borrowed, or null. For dicts with string keys, where a lookup cannot fail.
inline PyObject* lookup(nb::handle dict, PyObject* key) {
  return PyDict_GetItemWithError(dict.ptr(), key);
}

}  // namespace kernlaunch
