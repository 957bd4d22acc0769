#pragma once

namespace weir::detail {

/// Tells the back ends apart. A device's name is only for people and for `weir::open`.
enum class backend_kind { cpu, sim, cuda, metal, opencl, sycl };

}  // namespace weir::detail
