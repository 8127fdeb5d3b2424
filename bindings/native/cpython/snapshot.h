// Proof that some Python objects have not changed, for about a cycle an object.
#pragma once

#include <cstdint>
#include <vector>

#include "bindings/native/cpython/objects.h"

namespace kernlaunch {

// Call before any snapshot is taken.
void start_watching_dicts();

// Reads attributes without running any Python, so that they stay so while the snapshot holds.
struct WatchedObject {
  nb::object type;
  nb::object dict;

  // Null if the attribute is missing, or if a property or __getattribute__ supplies it.
  nb::object get(PyObject* name) const;

  // True if `name` resolves to the class's `descriptor`, with nothing on the object to hide it.
  bool resolves_to(PyObject* name, nb::handle descriptor) const;
};

// A list of memory words, each with the value that it had: a dict's change count, an object's type,
// a list's length. A snapshot owns nothing, so it never keeps a kernel or an argument alive.
//
// That makes the order matter. Watch a container *before* reading from it, and watch only objects
// that you own or that you read from something already watched. holds() stops at the first change,
// so it never reaches an object whose container had let go of it when holds() began.
//
// Without a GIL, another thread may free such an object while holds() runs. Its memory can still be
// read: for the sake of its own lock-free reads, CPython keeps an object's page until every thread
// has since run bytecode or blocked. A snapshot itself belongs to one thread.
class Snapshot {
 public:
  // False until seal(), and false for as long as anything watched differs.
  bool holds() const {
    if (!sealed_) return false;
#pragma GCC unroll 4
    for (const Expected& word : words_) {
      if (load(*word.address) != word.value) return false;
    }
    return true;
  }

  // Each returns what it saw, since another thread may have changed it by a second look.
  std::uintptr_t watch_word(const void* address);
  bool watch_empty(nb::handle list);
  nb::object watch_class(nb::handle object);      // and its attributes, and those of its bases
  WatchedObject watch_object(nb::handle object);  // its class and its attributes

  void watch_dict(nb::handle dict);
  bool watch_code(nb::handle function, nb::handle code);  // True if it has that code.

  // For a fact that no word vouches for: the snapshot will never hold.
  void give_up() { provable_ = false; }

  void seal() { sealed_ = provable_; }

 private:
  using AnyWord [[gnu::may_alias]] = std::uintptr_t;
  struct Expected {
    const AnyWord* address;
    std::uintptr_t value;

    bool operator==(const Expected&) const = default;
  };

  void expect(const void* address, nb::handle object);

  bool sealed_ = false;
  bool provable_ = true;
  std::vector<Expected> words_;
};

// Changes to a callback's dict are counted apart, or they would disturb the snapshots that share
// its counter. The count is never on the stack, which a fork or a greenlet may reuse during a
// callback.
struct CallbackDictChanges {
  PyObject* dict = nullptr;  // null while this one is free
  std::uint64_t changes = 0;
};

// A dict that is handed to a callback, and can tell afterwards what the callback did with it.
class CallbackDict {
 public:
  explicit CallbackDict(nb::object dict);
  CallbackDict(const CallbackDict&) = delete;
  CallbackDict& operator=(const CallbackDict&) = delete;
  ~CallbackDict();

  PyObject* ptr() const { return dict_.ptr(); }
  bool unchanged() const { return changes_ && count() == expected_; }
  bool is_kept() const;  // by anybody else

  // A change of our own, which does not count.
  void set(PyObject* key, PyObject* value);

 private:
  std::uint64_t count() const {
    return load(*changes_) + (own_changes_ ? own_changes_->changes : 0);
  }

  nb::object dict_;
  const std::uint64_t* changes_ = nullptr;
  CallbackDictChanges* own_changes_ =
      nullptr;  // null on 3.11, where each dict has a count of its own
  std::uint64_t expected_ = 0;
};

}  // namespace kernlaunch
