// Files that several threads read and write at offsets. A failure throws `weir::error` with the
// path.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace weir::detail {

using std::filesystem::path;

class file {
 public:
  /// With the flags of `open`. One that cannot be opened without being made is bad input, and
  /// throws `weir::invalid_argument`.
  file(path where, int flags);
  file(file&& other) noexcept;
  file& operator=(file&&) = delete;
  ~file();

  /// Throws `weir::invalid_argument` unless it is a file of that many bytes.
  static file of_size(const path& where, int flags, std::size_t bytes);

  /// Nothing if it does not exist. Throws `weir::invalid_argument` for what is not a file.
  static std::optional<file> if_there(const path& where, int flags);

  [[nodiscard]] const path& where() const { return where_; }
  [[nodiscard]] std::string name() const { return where_.string(); }
  [[nodiscard]] std::size_t size() const;
  /// From now on, what is read leaves the page cache again.
  void read_past_the_cache() { evicts_ = true; }

  /// `first` counts in objects of that type.
  template <class T, std::size_t Extent>
  void read(std::span<T, Extent> to, std::size_t first) const {
    read_bytes(std::as_writable_bytes(to), first * sizeof(T));
  }

  template <class T>
  [[nodiscard]] T read_one(std::size_t index) const {
    T value{};
    read(std::span(&value, 1), index);
    return value;
  }

  template <class T, std::size_t Extent>
  void write(std::span<T, Extent> from, std::size_t first) const {
    write_bytes(std::as_bytes(from), first * sizeof(T));
  }

  /// Takes the room on the disk now, so that a full disk shows before the work. New bytes are 0.
  void reserve(std::size_t bytes) const;
  void sync() const;
  /// False if another process has it locked. The lock ends with this object.
  [[nodiscard]] bool try_lock() const;

 protected:
  struct opened {
    int descriptor;
  };
  file(path where, opened already) : where_(std::move(where)), descriptor_(already.descriptor) {}

  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  void read_bytes(std::span<std::byte> to, std::size_t offset) const;
  void write_bytes(std::span<const std::byte> from, std::size_t offset) const;

  path where_;
  int descriptor_;
  bool evicts_ = false;
  // Linux takes a file's writes in turn anyway, and lets the threads that wait spin.
  std::unique_ptr<std::mutex> writing_ = std::make_unique<std::mutex>();
};

/// A file that gets its name only when it is published. Until then it has none, so that not even a
/// kill leaves it behind. Where the file system cannot do that, it is `NAME.partial`, which its
/// destructor removes, or else the next draft of that name.
class draft_file : public file {
 public:
  draft_file(const path& published_as, std::size_t bytes);
  ~draft_file();

  static path name_for(const path& published_as) { return published_as.string() + ".partial"; }

  /// Once this returns, the contents and the name are on the disk.
  void publish();

 private:
  static opened create(const path& published_as);

  path partial_;  // empty once it is published
};

/// Also on the disk, once this returns. It need not exist.
void remove_file(const path& where);
void sync_folder_of(const path& where);

}  // namespace weir::detail
