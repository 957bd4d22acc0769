#include "backends/cuda/stream.hpp"

#include <atomic>

#include "backends/cuda/capture_watch.hpp"
#include "backends/cuda/memory.hpp"
#include "device/access.hpp"
#include "os/service_thread.hpp"

namespace weir::detail {
namespace {

thread_local bool knows_the_stream_exists = false;

bool is_default(cu::stream handle) {
  return handle == cu::legacy_stream() || handle == cu::per_thread_stream();
}

/// Asking which context is current would cost a call of its own, and mostly it is the right one.
/// So calls on a stream are made at once, and again in the context if they end in one of these.
bool blames_the_context(cu::status status) {
  return status == cu::invalid_context || status == cu::invalid_handle ||
         status == cu::context_is_destroyed;
}

cu::stream create_stream(const cuda_driver& api) {
  cu::stream made = nullptr;
  api.check(api.cuStreamCreate(&made, cu::non_blocking), "cuStreamCreate");
  return made;
}

}  // namespace

std::uint64_t thread_number() {
  static std::atomic<std::uint64_t> threads{0};
  thread_local const std::uint64_t number = ++threads;
  return number;
}

backend_kind cuda_or_hip(const stream& on) {
  const bool is_hip = access::state(on).device().backend() == backend_kind::hip;
  return is_hip ? backend_kind::hip : backend_kind::cuda;
}

cuda_stream& cuda_stream_of(const stream& on, backend_kind expected) {
  stream_state& state = access::state(on);
  require_backend(state.device(), expected);
  return static_cast<cuda_stream&>(state);
}

std::shared_ptr<cuda_stream> cuda_stream::make(const std::shared_ptr<cuda_device>& device,
                                               stream_options options) {
  const in_context scope(device->context());
  auto made = std::make_shared<cuda_stream>(device, create_stream(scope.api()),
                                            stream_traits{.eager = options.eager_fences});
  made->captures_are_announced_ = options.announced_captures;
  return made;
}

std::shared_ptr<cuda_stream> cuda_stream::adopt(const std::shared_ptr<cuda_device>& device,
                                                cu::stream handle, stream_options options,
                                                adopter by) {
  if (handle == nullptr) handle = cu::legacy_stream();
  const bool per_thread = handle == cu::per_thread_stream();
  if (!is_default(handle)) {
    const in_context scope(device->context());
    if (scope.api().context_of(handle) != device->context().handle()) {
      throw invalid_argument(
          "cannot adopt a stream of another context or GPU; adopt it on its own device");
    }
  }
  const bool is_private = by != adopter::program;
  const bool is_fleeting = by == adopter::pointer_pool_of_fleeting_streams && !is_default(handle);
  const bool has_no_fences = by == adopter::pointer_pool_without_fences || is_fleeting;
  if (has_no_fences) options.eager_fences = false;
  const stream_traits traits{.eager = options.eager_fences || per_thread,
                             .borrowed = true,
                             .serves_one_pool = is_private && (options.eager_fences || per_thread),
                             .fences_order_others = has_no_fences};
  auto adopted = std::make_shared<cuda_stream>(device, handle, traits);
  adopted->expose();
  if (!is_private && (per_thread || !options.announced_captures)) adopted->guard_for_good();
  adopted->captures_are_announced_ = options.announced_captures;
  adopted->is_fleeting_ = is_fleeting;
  // HIP gives no ids. It needs none, since it lets a stream finish before its handle is reused.
  if (is_private && (options.eager_fences || is_fleeting) && !is_default(handle) &&
      device->api().cuStreamGetId != nullptr) {
    adopted->may_be_replaced_ = true;
    adopted->set_ordered_through(0);
    if (!adopted->driver_is_capturing()) adopted->id_ = adopted->driver_id();
  }
  return adopted;
}

cuda_stream::cuda_stream(const std::shared_ptr<cuda_device>& device, cu::stream handle,
                         stream_traits traits)
    : fenced_stream(device, traits),
      owner_(*device),
      handle_(handle),
      borrowed_(traits.borrowed),
      events_read_it_(device->api().events_read_their_stream && handle != cu::legacy_stream()),
      is_watched_(device->api().events_spoil_captures),
      thread_(thread_number()) {
  if (is_watched_) capture_watch::instance().add(*this);
}

cuda_stream::~cuda_stream() {
  if (is_watched_) capture_watch::instance().remove(*this);
  if (cu::stream own = borrowed_ ? relay_ : handle_)
    cuda_release(owner_.context(), [&] { api().cuStreamDestroy(own); });
}

// The program may destroy the stream from now on, so only the relayed fence may be asked about.
void cuda_stream::on_close() noexcept {
  if (events_read_it_ && borrowed_ && !eager()) keep_only_fences({}, sealed());
}

bool cuda_stream::is_another_threads() const {
  return handle_ == cu::per_thread_stream() && thread_ != thread_number();
}

// Nobody can name another thread's default stream. But the legacy stream comes after the earlier
// work of every such stream, and before its later work.
cu::stream cuda_stream::handle() const {
  return is_another_threads() ? cu::legacy_stream() : handle_;
}

cu::stream cuda_stream::share() {
  expose();
  if (!borrowed_ && !captures_are_announced_) guard_for_good();
  return handle();
}

bool cuda_stream::may_be_captured() const {
  return exposed() && (!captures_are_announced_ || owner_.capturing() || has_joined_a_capture());
}

bool cuda_stream::is_capturing_in_context() const {
  int state = cu::not_capturing;
  const cu::status status = api().cuStreamIsCapturing(handle(), &state);
  if (status != cu::capture_implicit) api().check(status, "cuStreamIsCapturing");
  return status == cu::capture_implicit || state != cu::not_capturing;
}

// Any other library may capture a stream whose handle is about, and knows of no promise. A late
// fence or a wait comes from a call on another stream, and is rare, so it always asks.
bool cuda_stream::asks_before_a_fence() const {
  return eager() ? may_be_captured() : exposed();
}

bool cuda_stream::driver_is_capturing() const {
  return may_be_captured() && asked_whether_captured();
}

bool cuda_stream::may_be_in_a_capture() const {
  if (owner_.capturing()) return true;
  if (!exposed() || (closed() && !borrowed_)) return false;
  cu::context its = nullptr;
  const bool exists =
      !borrowed_ || is_default(handle_) ||
      (api().cuStreamGetCtx(handle_, &its) == cu::success && its == owner_.context().handle());
  return exists && asked_whether_captured();
}

bool cuda_stream::asked_whether_captured() const {
  // A default stream is that of whichever context is current.
  if (!is_default(handle_)) {
    int state = cu::not_capturing;
    const cu::status status = api().cuStreamIsCapturing(handle_, &state);
    if (!blames_the_context(status)) {
      api().check(status, "cuStreamIsCapturing");
      return state != cu::not_capturing;
    }
  }
  const in_context scope(owner_.context());
  return is_capturing_in_context();
}

std::optional<std::uint64_t> cuda_stream::lasting_name() const {
  if (handle_ == cu::legacy_stream()) return UINT64_MAX;
  if (is_default(handle_) || api().cuStreamGetId == nullptr || asked_whether_captured())
    return std::nullopt;
  return driver_id();
}

unsigned long long cuda_stream::driver_id() const {
  unsigned long long id = 0;
  cu::status status = api().cuStreamGetId(handle_, &id);
  if (blames_the_context(status)) {
    const in_context scope(owner_.context());
    status = api().cuStreamGetId(handle_, &id);
  }
  api().check(status, "cuStreamGetId");
  return id;
}

// A stream that is there before some fences and after them has had them all.
bool cuda_stream::is_still_the_same() {
  const epoch fenced = sealed();
  if (id_ != driver_id()) return false;
  set_ordered_through(fenced);
  return true;
}

/// A fence that is captured would never pass.
void cuda_stream::refuse_if_capturing(const char* what) const {
  if (exposed() && asked_whether_captured()) refuse_in_capture(what);
}

bool cuda_stream::is_captured() const {
  return capture_declared() || driver_is_capturing();
}

std::shared_ptr<graph_lane> cuda_stream::admit_allocation() {
  if (is_another_threads()) {
    throw invalid_argument(
        "this is another thread's default stream; adopt the per-thread stream in each thread");
  }
  std::shared_ptr<graph_lane> captured = stream_state::admit_allocation();
  if (!captured) make_owed_fence();
  return captured;
}

/// Any use of the legacy stream would spoil the capture of one that is ordered with it.
std::pair<std::uint64_t, CUgraph_st*> cuda_stream::capture() const {
  const in_context scope(owner_.context());
  int state = cu::not_capturing;
  std::uint64_t id = 0;
  CUgraph_st* graph = nullptr;
  const cu::status status =
      api().cuStreamGetCaptureInfo(handle(), &state, &id, &graph, nullptr, nullptr);
  if (status == cu::capture_implicit) {
    throw error("cannot use the legacy stream of " + device().info().name +
                " while a stream that is ordered with it is being captured");
  }
  api().check(status, "cuStreamGetCaptureInfo");
  if (state != cu::capture_is_active)
    throw error("the capture of a stream of " + device().info().name + " has been spoiled");
  return {id, graph};
}

std::optional<std::uint64_t> cuda_stream::capture_id() const {
  if (is_another_threads() || !driver_is_capturing()) return std::nullopt;
  return capture().first;
}

// Copies and executables of the graph inherit the object, and so do launches that are under way.
void cuda_stream::give_to_graph(const std::shared_ptr<void>& token, const graph_state& /*memory*/) {
  if (api().cuUserObjectCreate == nullptr)
    throw error("allocating in a capture needs ROCm 6.3, whose graphs can keep memory alive");
  CUgraph_st* const graph = capture().second;
  const in_context scope(owner_.context());
  auto kept = std::make_unique<std::shared_ptr<void>>(token);
  const auto let_go = [](void* gone) { delete static_cast<std::shared_ptr<void>*>(gone); };
  CUuserObject_st* object = nullptr;
  api().check(api().cuUserObjectCreate(&object, kept.get(), let_go, 1, cu::no_destructor_sync),
              "cuUserObjectCreate");
  std::ignore = kept.release();
  const cu::status status = api().cuGraphRetainUserObject(graph, object, 1, cu::move_reference);
  if (status != cu::success) api().cuUserObjectRelease(object, 1);
  api().check(status, "cuGraphRetainUserObject");
}

std::shared_ptr<void> cuda_stream::mark_in_capture() {
  auto mark = std::make_shared<cuda_event>(owner_.events().lend());
  const in_context scope(owner_.context());
  api().check(api().cuEventRecord(mark->get(), handle()), "cuEventRecord");
  return mark;
}

void cuda_stream::wait_in_capture(void* mark) {
  expose();
  const in_context scope(owner_.context());
  api().check(api().cuStreamWaitEvent(handle(), static_cast<cuda_event*>(mark)->get(), 0),
              "cuStreamWaitEvent");
}

void cuda_stream::hold_for_host(std::function<bool(bool)> is_open) {
  refuse_if_capturing("add a wait to");
  const gate_stock::gate gate = owner_.gates().take();
  service_thread::for_signals().add([is_open = std::move(is_open), device = owner_.self(), gate] {
    if (!is_open(false)) return true;
    if (!device->is_gone()) device->gates().open(gate);
    return false;
  });
  const in_context scope(owner_.context());
  api().check(api().cuStreamWaitValue32(handle(), gate.on_device, gate.open_at, cu::until_reached),
              "cuStreamWaitValue32");
  note_command();
}

void cuda_stream::launch(cu::function kernel, const cuda::launch_shape& shape, void** arguments) {
  const in_context scope(owner_.context());
  const auto& [grid, block, shared_bytes] = shape;
  api().check(api().cuLaunchKernel(kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                   shared_bytes, handle(), arguments, nullptr),
              "cuLaunchKernel");
  note_command();
}

void cuda_stream::copy_bytes(cu::address to, cu::address from, std::size_t bytes) {
  const in_context scope(owner_.context());
  api().check(api().cuMemcpyAsync(to, from, bytes, handle()), "cuMemcpyAsync");
  note_command();
}

void cuda_stream::upload(const location& to, const void* from) {
  copy_bytes(cuda_address(to), cu::as_address(from), to.size);
}

void cuda_stream::download(void* to, const location& from) {
  copy_bytes(cu::as_address(to), cuda_address(from), from.size);
}

// A copy that fails later takes the whole context with it, so there is nothing to wait for.
void cuda_stream::relocate(const location& to, const location& from) {
  const in_context scope(owner_.context());
  refuse_if_capturing("move a buffer on");
  copy_bytes(cuda_address(to), cuda_address(from), to.size);
}

// Only `cuMemcpyPeerAsync` is sure to work on pages of a GPU that is no peer. But it cannot be
// captured.
void cuda_stream::copy(const location& to, const location& from) {
  const auto is_remote = [&](const location& place) {
    return &place.base->device() != &device() && place.base->host() == nullptr;
  };
  if ((!is_remote(to) && !is_remote(from)) || is_captured())
    return copy_bytes(cuda_address(to), cuda_address(from), to.size);
  const auto context_of = [](const location& place) {
    return static_cast<cuda_device&>(place.base->device()).context().handle();
  };
  const in_context scope(owner_.context());
  api().check(api().cuMemcpyPeerAsync(cuda_address(to), context_of(to), cuda_address(from),
                                      context_of(from), to.size, handle()),
              "cuMemcpyPeerAsync");
  note_command();
}

void cuda_stream::fill(const location& to, std::uint8_t value) {
  const in_context scope(owner_.context());
  api().check(api().cuMemsetD8Async(cuda_address(to), value, to.size, handle()), "cuMemsetD8Async");
  note_command();
}

/// False if it has done nothing. The driver refuses an event and a stream of different contexts, so
/// this never lands on another context's default stream.
bool cuda_stream::record_without_context(cu::event fence) const {
  int state = cu::not_capturing;
  cu::status status = cu::success;
  if (asks_before_a_fence()) status = api().cuStreamIsCapturing(handle(), &state);
  if (blames_the_context(status) || status == cu::capture_implicit) return false;
  api().check(status, "cuStreamIsCapturing");
  if (state != cu::not_capturing) return false;
  status = api().cuEventRecord(fence, handle());
  if (!blames_the_context(status)) api().check(status, "cuEventRecord");
  return status == cu::success;
}

void cuda_stream::fence_now() {
  struct for_a_moment {
    for_a_moment() { knows_the_stream_exists = true; }
    ~for_a_moment() { knows_the_stream_exists = false; }
  } const known;
  seal();
}

cuda_event cuda_stream::enqueue_fence() {
  if (!is_fleeting_ || knows_the_stream_exists) return record_fence();
  if (owner_.capturing()) refuse_in_capture("wait for");
  owner_.wait_for_all_work();
  return make(owner_.self(), {})->record_fence();
}

cuda_event cuda_stream::record_fence() {
  cuda_event fence = owner_.events().lend();
  if (!record_without_context(fence.get())) {
    const in_context scope(owner_.context());
    refuse_if_capturing("put a fence on");
    api().check(api().cuEventRecord(fence.get(), handle()), "cuEventRecord");
  }
  if (relays_fences()) relay(fence.get());
  return fence;
}

bool cuda_stream::relays_fences() const {
  return events_read_it_ && borrowed_ && (eager() || closed());
}

/// Records the event once more, at the same point but on a stream that weir keeps.
void cuda_stream::relay(cu::event fence) {
  const in_context scope(owner_.context());
  if (relay_ == nullptr) relay_ = create_stream(api());
  api().check(api().cuStreamWaitEvent(relay_, fence, 0), "cuStreamWaitEvent");
  api().check(api().cuEventRecord(fence, relay_), "cuEventRecord");
}

bool cuda_stream::hides_its_fences() const {
  return events_read_it_ && !relays_fences() && is_captured();
}

bool cuda_stream::is_idle() {
  if (is_fleeting_) return false;
  const beside_captures scope(owner_.context());
  if (is_capturing_in_context()) return false;
  const cu::status status = api().cuStreamQuery(handle_);
  if (status != cu::not_ready) api().check(status, "cuStreamQuery");
  return status == cu::success;
}

bool cuda_stream::is_passed(const cuda_event& fence) {
  std::unique_lock<long_lock> no_capture;
  if (is_watched_ && !(no_capture = capture_watch::instance().while_there_is_none())) return false;
  const beside_captures scope(owner_.context());
  const cu::status status = api().cuEventQuery(fence.get());
  if (status != cu::not_ready) api().check(status, "cuEventQuery");
  return status == cu::success;
}

void cuda_stream::admit_wait() const {
  if (hides_its_fences()) refuse_in_capture("wait for");
}

void cuda_stream::host_waits_for(const cuda_event& fence) {
  if (is_watched_ && !capture_watch::instance().while_there_is_none())
    return wait_through_a_stream(fence);
  const beside_captures scope(owner_.context());
  api().check(api().cuEventSynchronize(fence.get()), "cuEventSynchronize");
}

/// A wait for a stream heeds the thread's mode of capture.
void cuda_stream::wait_through_a_stream(const cuda_event& fence) {
  const beside_captures scope(owner_.context());
  const std::shared_ptr<cuda_stream> between = make(owner_.self(), {});
  between->enqueue_wait(fence);
  api().check(api().cuStreamSynchronize(between->handle_), "cuStreamSynchronize");
}

void cuda_stream::enqueue_wait(const cuda_event& fence) {
  const in_context scope(owner_.context());
  refuse_if_capturing("add a wait to");
  api().check(api().cuStreamWaitEvent(handle(), fence.get(), 0), "cuStreamWaitEvent");
}

}  // namespace weir::detail
