#include "poseidon/disk.hpp"

#include <sys/types.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <string_view>

namespace {

std::atomic<std::int64_t> calls_left{INT64_MAX};
std::atomic<bool> drafts_have_names{false};

int no_space() {
  errno = ENOSPC;
  return -1;
}

}  // namespace

weir::test::failing_disk::failing_disk(std::size_t calls_before) {
  calls_left = static_cast<std::int64_t>(calls_before);
}

weir::test::failing_disk::~failing_disk() {
  calls_left = INT64_MAX;
}

weir::test::named_drafts::named_drafts() {
  drafts_have_names = true;
}

weir::test::named_drafts::~named_drafts() {
  drafts_have_names = false;
}

// The linker sends each call here, and names the real function so.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

ssize_t __real_pwrite(int file, const void* from, std::size_t bytes, off_t offset);
int __real_fsync(int file);
int __real_posix_fallocate(int file, off_t offset, off_t bytes);
int __real_rename(const char* from, const char* to);
int __real_unlink(const char* name);
int __real_linkat(int from_folder, const char* from, int to_folder, const char* to, int flags);
int __real_access(const char* name, int mode);

int __wrap_access(const char* name, int mode) {
  return drafts_have_names && std::string_view(name).starts_with("/proc/self/fd/")
             ? -1
             : __real_access(name, mode);
}

int __wrap_linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return calls_left-- > 0 ? __real_linkat(from_folder, from, to_folder, to, flags) : no_space();
}

ssize_t __wrap_pwrite(int file, const void* from, std::size_t bytes, off_t offset) {
  const std::int64_t left = calls_left--;
  if (left > 0) return __real_pwrite(file, from, bytes, offset);
  for (std::size_t at = 512; left == 0 && at < bytes; at += 1024) {
    __real_pwrite(file, static_cast<const char*>(from) + at, std::min<std::size_t>(512, bytes - at),
                  offset + static_cast<off_t>(at));
  }
  return no_space();
}

int __wrap_fsync(int file) {
  return calls_left-- > 0 ? __real_fsync(file) : no_space();
}

int __wrap_posix_fallocate(int file, off_t offset, off_t bytes) {
  return calls_left-- > 0 ? __real_posix_fallocate(file, offset, bytes) : ENOSPC;
}

int __wrap_rename(const char* from, const char* to) {
  return calls_left-- > 0 ? __real_rename(from, to) : no_space();
}

int __wrap_unlink(const char* name) {
  return calls_left-- > 0 ? __real_unlink(name) : no_space();
}
}
// NOLINTEND(bugprone-reserved-identifier)
