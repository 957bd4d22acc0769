#include "os/output_file.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace weir::detail {

std::unique_ptr<output_file> output_file::create(const std::string& path) {
  std::FILE* const opened = std::fopen(path.c_str(), "we");
  return opened != nullptr ? std::make_unique<output_file>(opened) : nullptr;
}

// The child has a copy of the buffer, which must go nowhere.
void output_file::repair_after_fork() const {
  const int own = fileno(get());
  close(own);  // first, so that there is a descriptor to be had
  const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  if (nowhere == own) return;
  fcntl(nowhere, F_DUPFD_CLOEXEC, own);
  close(nowhere);
}

}  // namespace weir::detail
