#include <string>

#include <weir/error.hpp>
#include <weir/kernel_manager.hpp>

namespace weir {
namespace {

/// The signature ends in "Kernel = NAME]".
std::string name_of(const detail::type_tag& type) {
  const std::string whole = type.signature();
  const std::size_t begin = whole.find("= ") + 2;
  return whole.substr(begin, whole.size() - 1 - begin);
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

void kernel_manager::check_type(std::size_t index, const detail::type_tag& asked) const {
  const std::string which = "kernel instance " + std::to_string(index);
  if (!slots_[index].kernel) {
    throw invalid_argument(which + " is not made yet, and " + name_of(asked) +
                           " has no default constructor; call instance() with its arguments");
  }
  // Each shared library may have its own tag for a type, unless the type is local to a file.
  if (const std::string name = name_of(asked);
      name == name_of(*slots_[index].type) && name.find_first_of("({") == std::string::npos)
    return;
  throw invalid_argument(which + " is a " + name_of(*slots_[index].type) + ", but is used as a " +
                         name_of(asked));
}

}  // namespace weir
