#include <cxxabi.h>

#include <cstdlib>
#include <string>

#include <weir/error.hpp>
#include <weir/kernel_manager.hpp>

namespace weir {
namespace {

std::string name_of(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> readable(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free);
  return readable ? readable.get() : type.name();
}

}  // namespace

const stream& kernel_context::stream() const {
  const std::optional<weir::stream>& given = scratch_ != nullptr ? scratch_->stream_ : stream_;
  if (!given) throw invalid_argument("this kernel context has no stream; make it from one");
  return *given;
}

void kernel_context::refuse_scratch() {
  throw invalid_argument(
      "this kernel context has no scratchpad; run the kernel through a kernel_manager, or make "
      "the context from a scratchpad");
}

void kernel_manager::refuse_index(std::size_t index) const {
  throw invalid_argument("there is no kernel instance " + std::to_string(index) +
                         " in a manager of size " + std::to_string(size()));
}

void kernel_manager::refuse_type(std::size_t index, const std::type_info& asked) const {
  const std::string which = "kernel instance " + std::to_string(index);
  if (!slots_[index].kernel) {
    throw invalid_argument(which + " is not made yet, and " + name_of(asked) +
                           " has no default constructor; call instance() with its arguments");
  }
  throw invalid_argument(which + " is a " + name_of(*slots_[index].type) + ", but is used as a " +
                         name_of(asked));
}

}  // namespace weir
