# A mutant's file takes the place of one in the library, which must have been compiled by itself.
get_target_property(shares_units weir_pool UNITY_BUILD)
if(shares_units)
  return()
endif()

# add_mutant(NAME JUDGE FILE ORIGINAL REPLACEMENT): the pool with one rule taken out, which the
# `simulation` or the `property` test must find within a minute.
function(add_mutant name judge file original replacement)
  set(source ${PROJECT_SOURCE_DIR}/src/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REPLACE "${original}" "${replacement}" mutated "${text}")
  if(mutated STREQUAL text)
    message(FATAL_ERROR "${source} no longer has: ${original}")
  endif()
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${mutated}" @ONLY)
  add_executable(weir_${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_compile_options(weir_${name} PRIVATE -w)
  set_target_properties(weir_${name} PROPERTIES UNITY_BUILD OFF)
  set(test ${judge}.catches_a_pool_${name})
  if(judge STREQUAL simulation)
    target_link_libraries(weir_${name} PRIVATE weir_simulator)
    add_test(NAME ${test} COMMAND weir_${name} 100000000)
  else()
    target_link_libraries(weir_${name} PRIVATE weir_property)
    add_test(NAME ${test} COMMAND weir_${name} --gtest_filter=*.no_program*)
    set_tests_properties(${test} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=1500 noshrink=1")
  endif()
  set_tests_properties(${test} PROPERTIES TIMEOUT 60
    PASS_REGULAR_EXPRESSION "replay it with|Falsifiable|which have no memory")
endfunction()

set(core memory/pool/core)
set(policy memory/pool/policy)
set(shell memory/pool/shell)

# Stream order.
add_mutant(without_the_fence simulation ${core}/reuse.cpp "completed >= other.last_free" "true")
add_mutant(without_the_wait simulation ${shell}/driver.cpp
  "work_.asker->wait_for(*each.stream, each.point.until)" "false")
add_mutant(that_waits_below_the_limit property ${policy}/jobs.cpp
  "    wait_for_backlog," "    take_behind_waits,")
add_mutant(whose_arena_does_not_wait simulation memory/scratch/arena_order.cpp
  "pending_ = true" "pending_ = false")
add_mutant(whose_scratch_is_freed_early simulation memory/scratch/scratchpad.cpp
  "free(held, nullptr, covering)" "free(held, nullptr, 1)")
add_mutant(that_trusts_a_hint simulation blocks/offset_allocator.cpp
  "block_id id = first_of(free);" "block_id id = free.hint != no_block ? free.hint : first_of(free);
  while (blocks_[id].end() <= bytes.begin) id = blocks_[id].after;")
add_mutant(whose_end_waits simulation device/leaving_memory.cpp
  "auto share = shares.begin();"
  "for (const auto& each : users) try { each.stream->wait_on_host(each.stream->fence()); } catch (...) {}
  auto share = shares.begin();")

# Views.
add_mutant(that_unmaps_a_view_in_use simulation ${shell}/driver.cpp
  "if (!await(work_.streams, {})) {" "if (false) {")
add_mutant(that_forgets_a_busy_stream simulation ${core}/progress.cpp
  "return has_passed(last_free(id));" "return true;")

# Graphs.
add_mutant(that_captures_like_any_stream simulation memory/pool/pool_state.cpp
  "captured ? captured.get() : on.as_lane()" "on.as_lane()")
add_mutant(whose_branches_share_too_soon simulation ${core}/reuse.cpp
  "(by_order && streams_.behind_since(asker, each))"
  "(by_order && (streams_.behind_since(asker, each) || (streams_[asker].graph && streams_.graph_of(each) == streams_[asker].graph)))")

# Sleep, and where it meets spilling, sharing and checks.
add_mutant(that_sleeps_without_the_wait simulation ${shell}/driver.cpp
  "const bool all_is_done = device_.wait_for_all_work();" "return outcome::done; bool all_is_done;")
add_mutant(that_wakes_without_the_contents simulation memory/pool/sleep_state.cpp
  "saved_.restore(live);" "")
add_mutant(that_hands_out_what_sleeps simulation ${core}/core.cpp
  "is_sleeping = sleeps(held);" "is_sleeping = false;")
add_mutant(that_keeps_what_was_freed_asleep simulation ${core}/sleep.cpp
  "is_parked_by_sleep(id) && !is_here" "false")
add_mutant(that_moves_what_sleeps simulation memory/pool/pool_queries.cpp
  "->sleeps_if_live(held)" "->sleeps_if_live({})")
add_mutant(that_guards_out_of_order simulation memory/check/guarded_blocks.cpp
  "each.lost_guards_in_sleep) awake.push_back" "(const_cast<bool&>(each.lost_guards_in_sleep) = true)) awake.push_back")
add_mutant(that_loses_a_label_in_a_move simulation memory/spill/spill_moves.cpp
  "const as_labelled named(chosen.record->name());" "")
add_mutant(that_takes_any_label simulation memory/pool.cpp
  "std::ranges::any_of(pools, has_it)" "true")
add_mutant(that_takes_pages_from_another_process simulation ${policy}/sleep.cpp
  "if (pool.pages.covers(place)) leave_awake(place);" "")

# Siblings.
add_mutant(that_asks_its_siblings_once simulation ${policy}/reclaim.cpp
  "q.tried.fruitless_loans >= most_fruitless_loans" "q.tried.fruitless_loans != 0")
