#include "sector/store.hpp"

#include <fcntl.h>

#include <fmt/core.h>

#include <weir/error.hpp>

#include "os/host_memory.hpp"
#include "sector/journal.hpp"

namespace weir::detail {
namespace {

file lock_folder(const path& cache) {
  file folder(cache, O_RDONLY | O_DIRECTORY);
  if (!folder.try_lock()) throw error("another run is building the trees of " + cache.string());
  return folder;
}

bool are_one_file(const path& a, const path& b) {
  std::error_code missing;
  return equivalent(a, b, missing);
}

template <class T>
void move_into(std::optional<T>& place, std::optional<T> value) {
  if (value) place.emplace(std::move(*value));
}

}  // namespace

sector_store::sector_store(const sector_job& job)
    : job_(job),
      layout_(job.layout),
      lock_(lock_folder(job.cache)),
      destination_(weakly_canonical(absolute(job.replica))) {
  refuse_confused_paths();
  if (job.tree_r_only) {
    replica_.emplace(file::of_size(job.replica, O_RDONLY, layout_.bytes()));
  } else {
    open_for_sealing();
  }
  const file* const replica = replica_ ? &*replica_ : nullptr;
  earlier_.emplace(layout_, job.cache, replica, copies_.any());
  spare_the_page_cache();
  if (job.tree_r_only) return;
  const encoder::surroundings with{layout_, *earlier_, replica, layers_.back()};
  encoder_ = copies_.any() ? encode_from(copies_, with) : encode_in_place(with, job.cache);
}

void sector_store::refuse_confused_paths() const {
  const auto check_apart_from_the_cache = [&](const char* what, const path& given) {
    const path resolved = weakly_canonical(absolute(given));
    const std::string name = resolved.filename();
    bool is_taken = are_one_file(resolved.parent_path(), job_.cache) &&
                    (name.starts_with("sc-02-data-") || name.starts_with("p_aux") ||
                     name.starts_with("t_aux") || name.starts_with(encoding_journal::name));
    for (std::size_t i = 0; i < layout_.layers; ++i)
      is_taken |= are_one_file(given, job_.cache / sector_layout::layer_name(i));
    if (is_taken || are_one_file(given, job_.cache / sector_layout::data_tree_name)) {
      throw invalid_argument(
          fmt::format("the {} cannot be {}, a file of the cache", what, given.string()));
    }
  };
  check_apart_from_the_cache("replica", job_.replica);
  if (!job_.data) return;
  check_apart_from_the_cache("data", *job_.data);
  if (are_one_file(*job_.data, job_.replica)) {
    throw invalid_argument(fmt::format(
        "the data {} and the replica {} are one file. Name another replica to keep the data, or "
        "leave out --data to encode it in place",
        job_.data->string(), job_.replica.string()));
  }
  if (are_one_file(*job_.data, draft_file::name_for(destination_))) {
    throw invalid_argument("the data cannot be " + job_.data->string() +
                           ", where the replica is drafted");
  }
}

void sector_store::open_for_sealing() {
  for (std::size_t i = 0; i < layout_.layers; ++i) {
    layers_.push_back(
        file::of_size(job_.cache / sector_layout::layer_name(i), O_RDONLY, layout_.bytes()));
  }
  refuse_zeros_.emplace(layers_);
  if (job_.data) copies_.plain.emplace(file::of_size(*job_.data, O_RDONLY, layout_.bytes()));
  move_into(copies_.tree, data_tree::open(layout_, job_.cache, job_.comm_d));
  copies_.tree_is_vouched_for = copies_.tree && job_.comm_d;

  if (!is_directory(destination_.parent_path())) {
    throw invalid_argument(job_.replica.string() + " is not a file in a folder that exists");
  }
  const int flags = job_.data ? O_RDONLY : O_RDWR;
  if (copies_.any()) move_into(replica_, file::if_there(job_.replica, flags));
  // One that is too long was never this sector's.
  if (!copies_.any() || (replica_ && replica_->size() > layout_.bytes())) {
    replica_.emplace(file::of_size(job_.replica, flags, layout_.bytes()));
  }
}

// Each byte is read once or twice. Inputs that do not fit would only push out what others need.
void sector_store::spare_the_page_cache() {
  const std::size_t input_bytes = (layers_.size() + (copies_.any() ? 2 : 1)) * layout_.bytes();
  if (input_bytes <= job_.page_cache_bytes.value_or(host_memory_bytes() / 2)) return;
  for (file& each : layers_) each.read_past_the_cache();
  if (replica_) replica_->read_past_the_cache();
  if (copies_.plain) copies_.plain->read_past_the_cache();
  if (copies_.tree) copies_.tree->rows.read_past_the_cache();
}

std::span<const tree_kind> sector_store::kinds() const {
  return std::span(tree_kinds).last(job_.tree_r_only ? 1 : 2);
}

void sector_store::prepare() {
  for (const tree_kind kind : kinds()) {
    for (std::size_t i = 0; i < layout_.base_trees; ++i) {
      trees_.at(static_cast<std::size_t>(kind))
          .emplace_back(job_.cache / layout_.tree_name(kind, i),
                        layout_.stored_nodes(kind) * sizeof(node));
    }
  }
  if (job_.tree_r_only) return;
  const std::string record = layout_.t_aux(job_.cache.string());
  t_aux_.emplace(job_.cache / "t_aux", record.size()).write(std::span(record), 0);
  p_aux_.emplace(job_.cache / "p_aux", 2 * sizeof(node));
  const bool in_place = !job_.data && replica_ && replica_->size() == layout_.bytes();
  writer_.emplace(layout_, *encoder_, layers_.back(), destination_,
                  in_place ? &*replica_ : nullptr);
}

const file& sector_store::tree(tree_kind kind, std::size_t base_tree) const {
  return trees_.at(static_cast<std::size_t>(kind))[base_tree];
}

void sector_store::read_layer(std::size_t index, std::span<node> to, std::size_t first) const {
  layers_[index].read(to, first);
  (*refuse_zeros_)(layers_[index], to, first);
}

void sector_store::read_leaves(std::size_t first, std::span<node> keys, std::span<node> leaves) {
  if (job_.tree_r_only) {
    replica_->read(leaves, first);
    check_in_field(*replica_, leaves, first);
  } else {
    read_layer(layers_.size() - 1, keys, first);
    writer_->encode({first, keys, leaves});
  }
}

node sector_store::checked_root(tree_kind kind) const {
  std::vector<node> roots;
  for (std::size_t i = 0; i < layout_.base_trees; ++i) {
    roots.push_back(tree(kind, i).read_one<node>(layout_.stored_nodes(kind) - 1));
  }
  if (kind == tree_kind::columns) {
    earlier_->check(kind, roots, "the layers " + (job_.cache / "sc-02-data-layer-*.dat").string(),
                    "Put good copies of them back, or run PreCommit1 again with the same ticket");
  } else if (job_.tree_r_only) {
    earlier_->check(kind, roots, replica_->name(), "Put a good copy of the replica back");
  } else {
    earlier_->check(kind, roots, encoder_->source(), encoder_->remedy());
  }
  return sector_layout::root_of(roots);
}

// The journal stays until tree-r-last can vouch for the replica in its place.
void sector_store::publish(const sector_result& made, task_threads& threads,
                           const std::function<void(std::size_t)>& done) {
  for (const std::deque<draft_file>& of_a_kind : trees_) {
    for (const draft_file& each : of_a_kind) each.sync();
  }
  if (writer_) writer_->write(threads, done);
  for (std::deque<draft_file>& of_a_kind : trees_) {
    for (draft_file& each : of_a_kind) each.publish();
  }
  if (job_.tree_r_only) return;
  encoding_journal::remove_from(job_.cache);
  t_aux_->publish();
  if (earlier_->has_p_aux()) return;
  const std::array roots{made.comm_c, made.comm_r_last};
  p_aux_->write(std::span(roots), 0);
  p_aux_->publish();
}

}  // namespace weir::detail
