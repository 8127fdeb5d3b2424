// What the warm path does when something is new or has changed.
#include "bindings/native/cpython/errors.h"
#include "bindings/native/triton/jit/jit.h"
#include "bindings/native/triton/jit/subscript.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {

void JitDispatcher::refresh() {
  // Built aside, since Python runs below and another thread may get here too.
  KernelGuards guards;
  guards.verdict = read_guards(guards);
  guards.snapshot.seal();
  std::swap(guards_, guards);
}

Fallback JitDispatcher::read_guards(KernelGuards& guards) {
  Snapshot& snapshot = guards.snapshot;
  snapshot.watch_word(&environment().generation());
  const WatchedObject kernel = snapshot.watch_object(owner());
  guards.run_is_ours = kernel.resolves_to(names.run, triton_state.our_jit_run);
  if (settings().skipped) return Fallback::Skipped;

  const nb::object hooks = kernel.get(names.pre_run_hooks);
  const nb::object used = kernel.get(names.used_global_vals);
  guards.debug = kernel.get(names.debug);
  if (!hooks || !PyList_CheckExact(hooks.ptr()) || !used || !guards.debug) return Fallback::Patched;
  const nb::object caches = kernel.get(names.device_caches);
  if (!caches || !reads_as_dict(caches)) return Fallback::Patched;
  if (!snapshot.watch_empty(hooks)) return Fallback::PreRunHook;

  guards.injected = environment().injected();
  guards.globals = share<CapturedGlobals>();
  if (!guards.globals->read(snapshot, used)) return Fallback::Patched;
  if (guards.injected) {
    guards.context_id =
        id_in(context_ids_, nb::repr(nb::make_tuple(guards.debug, guards.injected)));
  }
  return Fallback::None;
}

bool JitDispatcher::globals_hold() {
  const Shared<CapturedGlobals> globals = guards_.globals;
  return globals->are_equal();
}

DeviceCaches JitDispatcher::watch_caches(Snapshot& snapshot, nb::handle device) const {
  const nb::object all = snapshot.watch_object(owner()).get(names.device_caches);
  if (all) snapshot.watch_dict(all);
  return {all, device};
}

Fallback JitDispatcher::make_table(int device) {
  Snapshot unused;
  const DeviceCaches caches = watch_caches(unused, nb::int_(device));
  if (!caches) return Fallback::Compile;
  const nb::object description = triton_state.describe_binder(caches.entry);
  if (description.is_none() || device < 0) return Fallback::Signature;
  auto table = share<VariantTable>(owner(), device, caches, description);
  tables_.resize(std::max<std::size_t>(tables_.size(), device + 1));
  if (!tables_[device]) tables_[device] = std::move(table);
  return Fallback::None;
}

nb::object JitDispatcher::keywords_for_binder(const Call& call) const {
  const nb::object injected = guards_.injected;
  const nb::object debug = guards_.debug;
  if (!injected || !debug) return {};
  nb::dict keywords = call.keyword_dict();
  keywords.attr("pop")(nb::handle(names.grid), nb::none());
  keywords.attr("pop")(nb::handle(names.warmup), nb::none());
  const nb::object asked = keywords.attr("get")(nb::handle(names.debug), debug);
  keywords.update(injected);
  if (is_true(asked)) keywords[names.debug] = asked;
  return keywords;
}

// Asks Triton which kernel this call runs. If it has one, fills `target` and the key's variant.
Fallback JitDispatcher::resolve(const BoundCall& bound, const KeyReader& reader,
                                Launchable& target) {
  VariantTable& table = bound.table;
  Snapshot snapshot;
  const DeviceCaches caches = watch_caches(snapshot, table.context.device);
  if (!table.mirrors(caches)) {
    if (tables_[bound.current.device].get() == &table) tables_[bound.current.device] = {};
    return Fallback::Compile;
  }
  // A backend that turns this off has rules of its own for tensors, which our key does not follow.
  const WatchedObject backend = snapshot.watch_object(table.context.backend);
  if (!backend.get(names.supports_native_tensor_specialization).is(Py_True) ||
      !PyDict_CheckExact(caches.kernels.ptr())) {
    return Fallback::Patched;
  }
  snapshot.watch_dict(caches.key_memo);
  snapshot.watch_dict(caches.kernels);

  const nb::object keywords = keywords_for_binder(bound.call);
  if (!keywords) return Fallback::Patched;
  const TritonKey key = table.ask_binder(bound.call, keywords, caches);
  const nb::object kernel = lookup(caches.kernels, key.text.ptr());
  if (!kernel || kernel.is_none()) return Fallback::Compile;
  if (!PyObject_TypeCheck(kernel.ptr(), as_type(triton_state.compiled_class))) {
    return Fallback::AsyncCompile;
  }

  // Python has run since the key was read. Triton's answer belongs to it only if it reads the same.
  KeyReader again(table.context, bound.context_device,
                  bound.values.size() + bound.binding.options.size());
  read_key(bound, again);
  if (again.key() != reader.key()) return Fallback::Argument;

  target = Launchable::watch(snapshot, kernel);
  target.takes_key_frame =
      target.launcher && target.launcher->takes_key_frame(key.types, reader.word_count());
  table.find_or_add(reader.key()).kernel = {std::move(snapshot), target};
  return Fallback::None;
}

void JitDispatcher::verify(const BoundCall& bound, nb::handle kernel) const {
  triton_state.verifier.attr("check_variant")(
      nb::handle(owner()), bound.call.positional_tuple(), bound.call.keyword_dict(), kernel,
      tuple_of(bound.values), bound.current.device,
      reinterpret_cast<std::uintptr_t>(bound.current.stream));
}

nb::object JitDispatcher::fall_back(Fallback reason, const Call& call, PyObject* subscript) {
  settings().note_fallback(reason);
  try {
    return run_in_triton(call, subscript);
  } catch (const nb::python_error& error) {
    // What `run` raises itself, for the arguments or the grid, names neither the kernel nor the
    // rule.
    const nb::object traceback = error.traceback();  // null if `run` was not even entered
    if (error.type().is(PyExc_TypeError) && traceback && traceback.attr("tb_next").is_none()) {
      error.value().attr("add_note")(
          concat("while calling ", name(), ", whose arguments must fit its parameters, and whose ",
                 "grid must be a sequence of one to three ints, such as (n,)")
              .c_str());
    }
    throw;
  }
}

// In a catch block. Triton meets the same value, and raises what it has always raised.
nb::object JitDispatcher::fall_back_on_argument(const BoundCall& bound, std::size_t position) {
  try {
    throw;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
  } catch (const InputError&) {
    return fall_back(Fallback::Argument, bound.call, bound.subscript);
  }
  settings().note_fallback(Fallback::BadCall);
  try {
    return run_in_triton(bound.call, bound.subscript);
  } catch (const nb::python_error& error) {
    const Objects known = items_of(bound.table.parameters.names.ptr());
    if (position >= known.size()) throw;
    const std::string subject = concat(name(), ": argument '", text_of(known[position]), "': ");
    if (!error.type().is(PyExc_TypeError) && !error.type().is(PyExc_OverflowError)) {
      rethrow_with_prefix(subject);
    }
    throw InputError(error.type().ptr(), subject + text_of(error.value()),
                     nb::borrow(error.value()));
  }
}

nb::object JitDispatcher::run_in_triton(const Call& call, PyObject* subscript) {
  const auto run = [&](const Call& full) { return full.on(triton_state.jit_run, {owner()}); };
  return subscript ? with_grid(call, subscript, run) : run(call);
}

void JitDispatcher::traverse(const Visitor& visit) const {
  if (guards_.globals) guards_.globals->traverse(visit);
  for (const auto& table : tables_) {
    if (table) table->traverse(visit);
  }
}

}  // namespace kernlaunch
