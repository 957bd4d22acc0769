#include "sector/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include <fmt/core.h>

#include <weir/error.hpp>

#include "core/sizes.hpp"

namespace weir::detail {
namespace {

/// Gives 0 or an error number.
int reserve_disk(int descriptor, off_t bytes) {
#if defined(__APPLE__)
  struct stat now {};
  if (fstat(descriptor, &now) != 0) return errno;
  if (now.st_size >= bytes) return 0;
  fstore_t wanted{F_ALLOCATEALL, F_PEOFPOSMODE, 0, bytes - now.st_size, 0};
  if (fcntl(descriptor, F_PREALLOCATE, &wanted) != 0 && errno == ENOSPC) return errno;
  return ftruncate(descriptor, bytes) == 0 ? 0 : errno;
#else
  return posix_fallocate(descriptor, 0, bytes);
#endif
}

/// Without this, the disk would start on a file of gigabytes only when it is synced.
void start_writing_back([[maybe_unused]] int descriptor, [[maybe_unused]] std::size_t offset,
                        [[maybe_unused]] std::size_t bytes) {
#if defined(__linux__)
  if (bytes < 256 * kib) return;
  sync_file_range(descriptor, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                  SYNC_FILE_RANGE_WRITE);
#endif
}

void evict([[maybe_unused]] int descriptor, [[maybe_unused]] std::size_t offset,
           [[maybe_unused]] std::size_t bytes) {
#if defined(__linux__)
  // Linux drops only the whole folios in the range, and one can have 2 MiB.
  const std::size_t first = round_down(offset, 2 * mib);
  posix_fadvise(descriptor, static_cast<off_t>(first), static_cast<off_t>(offset + bytes - first),
                POSIX_FADV_DONTNEED);
#endif
}

path link_to(int descriptor) {
  return "/proc/self/fd/" + std::to_string(descriptor);
}

std::string cannot(const char* verb, const path& where, int code = errno) {
  return fmt::format("cannot {} {}: {}", verb, where.string(),
                     std::generic_category().message(code));
}

}  // namespace

// Without O_NONBLOCK, a named pipe would hang the call. It means nothing to a file.
file::file(path where, int flags)
    : where_(std::move(where)),
      descriptor_(::open(where_.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (descriptor_ >= 0) return;
  if ((flags & O_CREAT) != 0) throw error(cannot("create", where_));
  throw invalid_argument(cannot("open", where_));
}

file::file(file&& other) noexcept
    : where_(std::move(other.where_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      evicts_(other.evicts_) {}

file::~file() {
  if (descriptor_ >= 0) close(descriptor_);
}

file file::of_size(const path& where, int flags, std::size_t bytes) {
  file opened(where, flags);
  if (!is_regular_file(where)) throw invalid_argument(where.string() + " is not a file");
  if (const std::size_t found = file_size(where); found != bytes) {
    throw invalid_argument(
        fmt::format("{} has {} bytes, but the sector has {}", where.string(), found, bytes));
  }
  return opened;
}

std::optional<file> file::if_there(const path& where, int flags) {
  if (!exists(where)) return std::nullopt;
  if (!is_regular_file(where)) throw invalid_argument(where.string() + " is not a file");
  return file(where, flags);
}

std::size_t file::size() const {
  struct stat now {};
  if (fstat(descriptor_, &now) != 0) throw error(cannot("measure", where_));
  return static_cast<std::size_t>(now.st_size);
}

void file::read_bytes(std::span<std::byte> to, std::size_t offset) const {
  for (std::size_t done = 0; done != to.size();) {
    const ssize_t got =
        pread(descriptor_, &to[done], to.size() - done, static_cast<off_t>(offset + done));
    if (got == 0) throw error(where_.string() + " has become shorter while it was being read");
    if (got < 0 && errno != EINTR) throw error(cannot("read", where_));
    if (got > 0) done += static_cast<std::size_t>(got);
  }
  if (evicts_) evict(descriptor_, offset, to.size());
}

void file::write_bytes(std::span<const std::byte> from, std::size_t offset) const {
  const std::lock_guard one_at_a_time(*writing_);
  for (std::size_t done = 0; done != from.size();) {
    const ssize_t put =
        pwrite(descriptor_, &from[done], from.size() - done, static_cast<off_t>(offset + done));
    if (put < 0 && errno != EINTR) throw error(cannot("write", where_));
    if (put > 0) done += static_cast<std::size_t>(put);
  }
  start_writing_back(descriptor_, offset, from.size());
}

void file::reserve(std::size_t bytes) const {
  if (const int code = reserve_disk(descriptor_, static_cast<off_t>(bytes)); code != 0) {
    throw error(cannot("make room for", where_, code));
  }
}

void file::sync() const {
#if defined(__APPLE__)
  // There, fsync leaves the writes in the drive's cache. Not every file system has this.
  if (fcntl(descriptor_, F_FULLFSYNC) == 0) return;
  if (errno != ENOTSUP && errno != EINVAL && errno != ENOTTY) throw error(cannot("sync", where_));
#endif
  if (fsync(descriptor_) != 0) throw error(cannot("sync", where_));
}

// Some network file systems cannot lock a folder at all.
bool file::try_lock() const {
  return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

file::opened draft_file::create(const path& published_as) {
  const path partial = name_for(published_as);
  if (unlink(partial.c_str()) != 0 && errno != ENOENT) throw error(cannot("remove", partial));
#if defined(O_TMPFILE)
  const path folder = absolute(published_as).parent_path();
  if (const int nameless = ::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
      nameless >= 0) {
    if (::access(link_to(nameless).c_str(), F_OK) == 0) return {nameless};
    close(nameless);
  }
#endif
  const int named = ::open(partial.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
  if (named < 0) throw error(cannot("create", partial));
  return {named};
}

draft_file::draft_file(const path& published_as, std::size_t bytes)
    : file(published_as, create(published_as)), partial_(name_for(published_as)) {
  try {
    reserve(bytes);
  } catch (const error&) {
    unlink(partial_.c_str());
    throw;
  }
}

draft_file::~draft_file() {
  if (!partial_.empty()) unlink(partial_.c_str());
}

void draft_file::publish() {
  sync();
  // Only a rename can replace a file at once, and it needs a name to start from.
  if (!exists(partial_) && linkat(AT_FDCWD, link_to(descriptor()).c_str(), AT_FDCWD,
                                  partial_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    throw error(cannot("create", partial_));
  }
  if (std::rename(partial_.c_str(), where().c_str()) != 0) throw error(cannot("replace", where()));
  partial_.clear();
  sync_folder_of(where());
}

void remove_file(const path& where) {
  if (unlink(where.c_str()) != 0 && errno != ENOENT) throw error(cannot("remove", where));
  sync_folder_of(where);
}

void sync_folder_of(const path& where) {
  file(absolute(where).parent_path(), O_RDONLY | O_DIRECTORY).sync();
}

}  // namespace weir::detail
