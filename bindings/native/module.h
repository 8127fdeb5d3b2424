// The parts of kernlaunch._native. Each adds its own types and functions to the module.
#pragma once

#include <nanobind/nanobind.h>

namespace kernlaunch {

void bind_layout_probes(nanobind::module_& module);
void bind_tensor_reader(nanobind::module_& module);
void bind_driver_calls(nanobind::module_& module);

void bind_counters(nanobind::module_& module);
void bind_profile(nanobind::module_& module);
void bind_stock_timer(nanobind::module_& module);
void bind_driver_costs(nanobind::module_& module);

void bind_images(nanobind::module_& module);
void bind_kernels(nanobind::module_& module);
void bind_memory(nanobind::module_& module);

void bind_triton_state(nanobind::module_& module);
void bind_triton_utils(nanobind::module_& module);
void bind_tensor_maps(nanobind::module_& module);
void bind_triton_cubins(nanobind::module_& module);
void bind_launcher(nanobind::module_& module);
void bind_bound_kernel(nanobind::module_& module);
void bind_arithmetic(nanobind::module_& module);
void bind_dispatch(nanobind::module_& module);

}  // namespace kernlaunch
