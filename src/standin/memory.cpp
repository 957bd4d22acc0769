// Allocations, and virtual memory. A device address is where the stand-in keeps the bytes plus a
// tag, so the host crashes on one, and a mapped block's two addresses differ. Pages are parts of
// one file in memory, so two mappings of a page show the same bytes. A page is exported as that
// file, opened anew at a note of the page's size that lies before it.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <tuple>

#include "standin/machine.hpp"

using namespace weir::standin;

namespace {

constexpr CUdeviceptr tag = CUdeviceptr{1} << 60;
constexpr off_t note_bytes = 4096;
constexpr std::size_t most_addresses = std::size_t{1} << 40;

struct page {
  CUmemAllocationProp properties;
  std::size_t bytes;
  off_t in_file;
  int handles = 1;
  int mappings = 0;
  bool is_exported = false;
  int imported_file = -1;
};

struct mapping {
  CUmemGenericAllocationHandle handle;
  std::size_t bytes;
  std::array<bool, most_gpus> accessible_to{};
};

struct allocation {
  residence where;
  CUcontext context;
  std::size_t bytes;
  std::size_t charged_bytes = 0;
  bool is_range = false;
  bool is_registered = false;
  std::size_t skipped = 0;  // at the start of the host's mapping
  std::map<std::byte*, mapping> mappings{};
};

struct memory_state {
  std::map<std::byte*, allocation> allocations;
  std::map<CUmemGenericAllocationHandle, page> pages;
  int file = memfd_create("stand-in pages", MFD_CLOEXEC);
  off_t file_bytes = 0;
};

memory_state& state() {
  static auto* const only = new memory_state;
  return *only;
}

std::byte* storage_of(CUdeviceptr address) {
  return reinterpret_cast<std::byte*>(address & ~tag);  // NOLINT(performance-no-int-to-ptr)
}

CUdeviceptr device_address(const std::byte* storage, residence where) {
  return reinterpret_cast<CUdeviceptr>(storage) | (where == residence::managed ? 0 : tag);
}

bool is_mapped(std::byte* first, std::size_t bytes) {
  return msync(first - reinterpret_cast<std::uintptr_t>(first) % 4096, bytes, MS_ASYNC) == 0;
}

/// The allocation that has all of these bytes, or null.
allocation* find(std::byte* first, std::size_t bytes) {
  const auto after = state().allocations.upper_bound(first);
  if (after == state().allocations.begin()) return nullptr;
  auto& [start, found] = *std::prev(after);
  return bytes <= found.bytes && first <= start + (found.bytes - bytes) ? &found : nullptr;
}

/// The result is aligned to `alignment`, and to no more.
std::byte* enter(allocation made, std::size_t alignment) {
  const int protection = made.is_range ? PROT_NONE : PROT_READ | PROT_WRITE;
  auto* const mapped =
      static_cast<std::byte*>(mmap(nullptr, made.bytes + 2 * page_bytes, protection,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (mapped == MAP_FAILED)
    note_broken_rule("mmap", "the host has no addresses for the GPU's memory", false);
  made.skipped = (alignment - reinterpret_cast<std::uintptr_t>(mapped)) % (2 * alignment);
  ++made.context->objects;
  return state().allocations.emplace(mapped + made.skipped, made).first->first;
}

CUresult allocate(const call& now, residence where, std::size_t bytes, std::byte*& storage) {
  now.require(bytes != 0, "0 bytes cannot be allocated");
  // The documentation promises neither this rounding nor an alignment over 256.
  const std::size_t step = bytes > page_bytes / 2 ? page_bytes : 512;
  const std::size_t charged = where == residence::pinned ? 0 : (bytes + step - 1) / step * step;
  const bool taken =
      bytes <= most_addresses && the_machine().gpus.at(now.context().device).take(charged);
  now.require(taken || where != residence::managed, "too much managed memory can hang a GPU");
  if (!taken) return CUDA_ERROR_OUT_OF_MEMORY;
  storage = enter({where, &now.context(), bytes, charged},
                  step == page_bytes && charged != 0 ? 512 : 256);
  return CUDA_SUCCESS;
}

CUresult release(call& now, std::byte* storage, bool pinned, bool is_range,
                 bool is_registered = false) {
  const auto found = state().allocations.find(storage);
  now.require(found != state().allocations.end() && found->second.is_range == is_range &&
                  found->second.is_registered == is_registered &&
                  (found->second.where == residence::pinned) == pinned,
              "this is not the start of an allocation of that kind");
  const allocation gone = found->second;
  now.expect(gone.context == &now.context(), "the memory belongs to another context");
  now.require(gone.mappings.empty(), "the range still has mappings");
  now.expect(!is_in_use(storage, gone.bytes), "a queued command still uses the memory");
  state().allocations.erase(found);
  now.expect(is_mapped(storage - gone.skipped, gone.bytes), "the memory was unmapped first");
  if (!is_registered) munmap(storage - gone.skipped, gone.bytes + 2 * page_bytes);
  the_machine().gpus.at(gone.context->device).used_bytes -= gone.charged_bytes;
  --gone.context->objects;
  // A real driver may wait for the whole context here, so this one does.
  if (!is_range) {
    const auto queues = gone.context->queues;
    for (const auto& each : queues) now.wait_for({each, each->done + each->commands.size()});
  }
  return CUDA_SUCCESS;
}

allocation& range_with(const call& now, CUdeviceptr address, std::size_t bytes) {
  allocation* const found = find(storage_of(address), bytes);
  now.require(found != nullptr && found->is_range, "the addresses are not reserved");
  now.require(bytes != 0 && (address | bytes) % page_bytes == 0, "pages are mapped whole");
  return *found;  // NOLINT(clang-analyzer-core.uninitialized.UndefReturn): `require` has ended it
}

void check(const call& now, const CUmemAllocationProp& properties) {
  now.require(properties.type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                  properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE,
              "pages are pinned, and on a device");
  now.require(is_full_featured(properties.location.id), "this device has no virtual memory");
}

void free_if_unused(CUmemGenericAllocationHandle handle) {
  const page& held = state().pages.at(handle);
  if (held.handles + held.mappings != 0) return;
  if (held.imported_file >= 0) {
    close(held.imported_file);
  } else {
    if (!held.is_exported) {
      fallocate(state().file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, held.in_file,
                static_cast<off_t>(held.bytes));
    }
    the_machine().gpus.at(held.properties.location.id).used_bytes -= held.bytes;
  }
  state().pages.erase(handle);
}

CUmemGenericAllocationHandle add_page(const call& now, const page& made) {
  CUmemGenericAllocationHandle handle = 1;
  for (auto each = state().pages.begin(); each != state().pages.end() && each->first == handle;
       ++each)
    ++handle;
  state().pages.emplace(handle, made);
  ++now.context().objects;
  return handle;
}

page& page_of(const call& now, CUmemGenericAllocationHandle handle) {
  const auto found = state().pages.find(handle);
  now.require(found != state().pages.end() && found->second.handles != 0,
              "a handle is released, or never was one");
  return found->second;
}

CUresult grant_to(CUdevice user, mapping& mapped) {
  machine& all = the_machine();
  const bool is_for_rdma =
      state().pages.at(mapped.handle).properties.allocFlags.gpuDirectRDMACapable != 0;
  if (all.behaviour.all_pages_fail_late || (all.behaviour.rdma_pages_fail_late && is_for_rdma))
    return CUDA_ERROR_UNKNOWN;
  if (mapped.accessible_to.at(user)) return CUDA_SUCCESS;
  if (all.mappings >= all.behaviour.most_mappings) return CUDA_ERROR_OUT_OF_MEMORY;
  ++all.mappings;
  mapped.accessible_to.at(user) = true;
  return CUDA_SUCCESS;
}

/// Calls `visit` for each mapping under the bytes. False if some of them have none.
template <class Visit>
bool for_each_mapping(allocation& range, std::byte* first, std::size_t bytes, Visit visit) {
  auto each = range.mappings.upper_bound(first);
  if (each == range.mappings.begin()) return false;
  --each;
  for (std::byte* next = first; next < first + bytes; ++each) {
    if (each == range.mappings.end() || each->first > next) return false;
    if (each->first + each->second.bytes <= next) return false;
    visit(each->second);
    next = each->first + each->second.bytes;
  }
  return true;
}

}  // namespace

std::optional<resolved> weir::standin::resolve(CUdeviceptr address, std::size_t bytes) {
  std::byte* const first = storage_of(address);
  const bool tagged = (address & tag) != 0;
  allocation* const found = find(first, bytes);
  if (found == nullptr) {
    if (tagged || first == nullptr || find(first, 1) != nullptr) return std::nullopt;
    const auto next = state().allocations.upper_bound(first);
    if (next != state().allocations.end() && next->first < first + bytes) return std::nullopt;
    return resolved{first, residence::pageable};
  }
  if (found->where == residence::device && !tagged) return std::nullopt;
  bool accessible = true;
  const thread_state& thread = this_thread();
  const CUdevice user = thread.contexts.at(thread.depth - 1)->device;
  const auto note = [&](const mapping& each) { accessible &= each.accessible_to.at(user); };
  if (found->is_range && (!for_each_mapping(*found, first, bytes, note) || !accessible)) {
    return std::nullopt;
  }
  return resolved{first, found->where};
}

void weir::standin::expect_side(const void* address, bool is_on_a_gpu) {
  const std::lock_guard lock(the_machine().mutex);
  const auto found = resolve(reinterpret_cast<CUdeviceptr>(address), 1);
  if (found && found->where != residence::managed &&
      (found->where == residence::device) != is_on_a_gpu)
    note_broken_rule("cudaMemcpyAsync", "the kind of a copy says where each side really is", true);
}

bool weir::standin::has_memory(std::byte* first, std::size_t bytes) {
  allocation* const found = find(first, bytes);
  if (found == nullptr) return is_mapped(first, 1);
  return !found->is_range || for_each_mapping(*found, first, bytes, [](const mapping&) {});
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  STANDIN_CALL(cuMemAlloc, a_context | no_capture | luck);
  std::byte* storage = nullptr;
  const CUresult result = allocate(now, residence::device, bytes, storage);
  *address = device_address(storage, residence::device);
  return result;
}

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t bytes, unsigned flags) {
  STANDIN_CALL(cuMemAllocManaged, a_context | no_capture | luck);
  now.require(is_full_featured(now.context().device),
              "the host cannot share this device's managed memory");
  now.expect(flags == CU_MEM_ATTACH_GLOBAL, "the memory is attached globally");
  std::byte* storage = nullptr;
  const CUresult result = allocate(now, residence::managed, bytes, storage);
  *address = device_address(storage, residence::managed);
  return result;
}

CUresult cuMemFree(CUdeviceptr address) {
  STANDIN_CALL(cuMemFree, a_context | no_capture);
  now.require(resolve(address, 1).has_value(), "this is not a device address");
  return release(now, storage_of(address), false, false);
}

CUresult cuMemHostAlloc(void** address, std::size_t bytes, unsigned flags) {
  STANDIN_CALL(cuMemHostAlloc, a_context | no_capture | luck);
  now.expect((flags & CU_MEMHOSTALLOC_DEVICEMAP) != 0, "the stand-in maps all pinned memory");
  std::byte* storage = nullptr;
  const CUresult result = allocate(now, residence::pinned, bytes, storage);
  *address = storage;
  return result;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* on_host, unsigned flags) {
  STANDIN_CALL(cuMemHostGetDevicePointer, a_context | luck);
  const allocation* const found = find(static_cast<std::byte*>(on_host), 1);
  now.require(flags == 0 && found != nullptr && found->where == residence::pinned,
              "the memory is not mapped");
  *address = device_address(static_cast<std::byte*>(on_host), residence::pinned);
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void* address, std::size_t bytes, unsigned flags) {
  STANDIN_CALL(cuMemHostRegister, a_context | no_capture | luck);
  auto* const first = static_cast<std::byte*>(address);
  now.require(is_full_featured(now.context().device), "this device cannot register memory");
  now.expect((flags & CU_MEMHOSTREGISTER_DEVICEMAP) != 0, "the stand-in maps all pinned memory");
  now.require(bytes != 0 && is_mapped(first, bytes), "the memory is mapped pages");
  now.require(find(first, 1) == nullptr, "the memory is registered already");
  ++now.context().objects;
  state().allocations.emplace(first,
                              allocation{residence::pinned, &now.context(), bytes, 0, false, true});
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* address) {
  STANDIN_CALL(cuMemHostUnregister, a_context | no_capture);
  return release(now, static_cast<std::byte*>(address), true, false, true);
}

CUresult cuMemFreeHost(void* address) {
  STANDIN_CALL(cuMemFreeHost, a_context | no_capture);
  return release(now, static_cast<std::byte*>(address), true, false);
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  STANDIN_CALL(cuPointerGetAttribute, a_context);
  const auto found = resolve(address, 1);
  if (!found || found->where == residence::pageable) return CUDA_ERROR_INVALID_VALUE;
  const bool on_device = found->where == residence::device;
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) {
    const allocation& whole = *find(found->at, 1);
    if (on_device && !whole.is_range && whole.context->device != now.context().device) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    *static_cast<CUdeviceptr*>(value) = device_address(found->at, found->where);
    return CUDA_SUCCESS;
  }
  now.expect(attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER, "the stand-in does not know this");
  if (on_device || attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER) return CUDA_ERROR_INVALID_VALUE;
  *static_cast<void**>(value) = found->at;
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(std::size_t* bytes, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags /*which*/) {
  STANDIN_CALL(cuMemGetAllocationGranularity, nothing);
  check(now, *properties);
  *bytes = page_bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t bytes, std::size_t alignment,
                             CUdeviceptr /*hint*/, unsigned long long flags) {
  STANDIN_CALL(cuMemAddressReserve, a_context | luck);
  now.require(flags == 0 && bytes != 0 && bytes % page_bytes == 0 && alignment <= page_bytes,
              "a range is a whole number of pages");
  if (bytes > most_addresses) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = device_address(enter({residence::device, &now.context(), bytes, 0, true}, page_bytes),
                            residence::device);
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, std::size_t bytes) {
  STANDIN_CALL(cuMemAddressFree, a_context | no_capture);
  now.require(range_with(now, address, bytes).bytes == bytes, "a range is freed whole");
  return release(now, storage_of(address), false, true);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  STANDIN_CALL(cuMemCreate, a_context | luck);
  check(now, *properties);
  now.require(flags == 0 && bytes != 0 && bytes % page_bytes == 0, "pages are made whole");
  // As on a machine whose GPU could, but whose administrator has made no IMEX channel.
  if ((properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0)
    return CUDA_ERROR_NOT_PERMITTED;
  if (!the_machine().gpus.at(properties->location.id).take(bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  *handle = add_page(now, {*properties, bytes, state().file_bytes + note_bytes});
  state().file_bytes += note_bytes + static_cast<off_t>(bytes);
  now.require(ftruncate(state().file, state().file_bytes) == 0, "the stand-in's file can grow");
  return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void* exported, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  STANDIN_CALL(cuMemExportToShareableHandle, a_context | luck);
  page& shared = page_of(now, handle);
  now.require(flags == 0 && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
                  (shared.properties.requestedHandleTypes & type) != 0,
              "a page is exported as what it was made for");
  const int file = open(("/proc/self/fd/" + std::to_string(state().file)).c_str(), O_RDWR);
  if (file < 0) return CUDA_ERROR_OPERATING_SYSTEM;
  const off_t note = lseek(file, shared.in_file - note_bytes, SEEK_SET);
  if (pwrite(file, &shared.bytes, sizeof(shared.bytes), note) < 0)
    return CUDA_ERROR_OPERATING_SYSTEM;
  shared.is_exported = true;
  *static_cast<int*>(exported) = file;
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* exported,
                                        CUmemAllocationHandleType type) {
  STANDIN_CALL(cuMemImportFromShareableHandle, a_context | no_capture | luck);
  now.require(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, "the stand-in imports only files");
  const int file = static_cast<int>(reinterpret_cast<std::intptr_t>(exported));
  const off_t note = lseek(file, 0, SEEK_CUR);
  page made{{}, 0, note + note_bytes};
  if (pread(file, &made.bytes, sizeof(made.bytes), note) <= 0) return CUDA_ERROR_INVALID_VALUE;
  made.imported_file = fcntl(file, F_DUPFD_CLOEXEC, 0);
  *handle = add_page(now, made);
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  STANDIN_CALL(cuMemRelease, a_context | no_capture);
  --page_of(now, handle).handles;
  free_if_unused(handle);
  --now.context().objects;
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  STANDIN_CALL(cuMemRetainAllocationHandle, a_context);
  std::byte* const first = storage_of(reinterpret_cast<CUdeviceptr>(address));
  allocation* const range = find(first, 1);
  if (range == nullptr ||
      !for_each_mapping(*range, first, 1, [&](const mapping& each) { *handle = each.handle; }))
    return CUDA_ERROR_INVALID_VALUE;
  ++state().pages.at(*handle).handles;
  ++now.context().objects;
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  STANDIN_CALL(cuMemGetAllocationPropertiesFromHandle, nothing);
  *properties = page_of(now, handle).properties;
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, std::size_t bytes, std::size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  STANDIN_CALL(cuMemMap, a_context | luck);
  auto& mappings = range_with(now, address, bytes).mappings;
  page& mapped = page_of(now, handle);
  now.require(flags == 0 && offset == 0 && bytes == mapped.bytes, "a handle is mapped whole");
  std::byte* const first = storage_of(address);
  const auto after = mappings.lower_bound(first + bytes);
  now.require(after == mappings.begin() ||
                  std::prev(after)->first + std::prev(after)->second.bytes <= first,
              "the addresses are mapped already");
  const int file = mapped.imported_file >= 0 ? mapped.imported_file : state().file;
  now.require(mmap(first, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, file, mapped.in_file) == first,
              "the host has room for another mapping");
  mappings.emplace(first, mapping{handle, bytes});
  ++mapped.mappings;
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, std::size_t bytes, const CUmemAccessDesc* access,
                        std::size_t count) {
  STANDIN_CALL(cuMemSetAccess, a_context | luck);
  for (const CUmemAccessDesc& each : std::span(access, count)) {
    now.require(each.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE &&
                    each.location.type == CU_MEM_LOCATION_TYPE_DEVICE,
                "the stand-in knows only full access for a device");
    now.require(is_full_featured(each.location.id), "the device is no peer of the owner");
    CUresult result = CUDA_SUCCESS;
    const auto grant = [&](mapping& mapped) {
      if (result == CUDA_SUCCESS) result = grant_to(each.location.id, mapped);
    };
    now.require(
        for_each_mapping(range_with(now, address, bytes), storage_of(address), bytes, grant),
        "access is set on addresses that are all mapped");
    if (result != CUDA_SUCCESS) return result;
  }
  mprotect(storage_of(address), bytes, PROT_READ | PROT_WRITE);
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, std::size_t bytes) {
  STANDIN_CALL(cuMemUnmap, a_context | no_capture);
  auto& mappings = range_with(now, address, bytes).mappings;
  const auto found = mappings.find(storage_of(address));
  now.require(found != mappings.end() && found->second.bytes == bytes,
              "one mapping is unmapped, and whole");
  now.expect(!is_in_use(found->first, bytes), "a queued command still uses the memory");
  std::ignore = mmap(found->first, bytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  the_machine().mappings -=
      static_cast<std::size_t>(std::ranges::count(found->second.accessible_to, true));
  --state().pages.at(found->second.handle).mappings;
  free_if_unused(found->second.handle);
  mappings.erase(found);
  return CUDA_SUCCESS;
}
