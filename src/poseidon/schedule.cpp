// Two things make this cheaper than the usual form with sparse matrices.
//
// A value may be held times any known scale, since the S-box only raises that scale to the fifth.
// So inputs need no conversion, and the full rounds can use the matrix times a common denominator,
// whose entries are small integers.
//
// In the partial rounds, all but element 0 evolves linearly and unseen. So element 0 obeys a linear
// recurrence over its own last values, before and after the S-box. A round is then one dot product
// with one reduction, and the rest of the state is recovered only at the end.

#include "poseidon/schedule.hpp"

#include <numeric>
#include <utility>

namespace weir::detail {
namespace {

/// A value that the kernel holds: the true one times a scale.
struct held_value {
  std::size_t number;
  field inverse_scale;
};

struct step_result {
  held_value sum;
  held_value power;
};

/// Factors of the unseen elements as the partial rounds begin, of each S-box's output, and of 1.
using linear_form = field_row;

struct known_form {
  held_value value;
  linear_form form;
};

class scheduler {
 public:
  scheduler(const permutation& rules, radices kernel)
      : rules_(rules),
        unseen_(rules.width - 1),
        radix_(field(2).power({kernel.full})),
        small_radix_(std::uint64_t{1} << kernel.small) {}

  std::vector<hash_step> run() && {
    take_inputs();
    std::size_t round = 1;
    for (; round <= half_full_rounds; ++round) mix(round);
    run_partial_rounds();
    for (round += rules_.partial_rounds; round < rules_.constants.size(); ++round) mix(round);
    std::vector<held_value> powers;
    for (const step_result& each : state_) powers.push_back(each.power);
    rescale(field(1));
    add_full_step(rules_.matrix[1], powers, field());
    return std::move(steps_);
  }

 private:
  void rescale(const field& scale) {
    scale_ = scale;
    inverse_scale_ = scale.inverse();
  }

  /// Its sum has the current scale.
  step_result add_step(hash_step step) {
    const std::size_t number = unseen_ + 2 * steps_.size();
    steps_.push_back(std::move(step));
    const field r_squared = radix_ * radix_;
    return {{number, inverse_scale_},
            {number + 1, fifth_power(inverse_scale_) * r_squared * r_squared}};
  }

  step_result add_full_step(const field_row& factors, const std::vector<held_value>& values,
                            const field& constant) {
    hash_step step{false, constant * scale_ * radix_, {}};
    for (std::size_t i = 0; i < values.size(); ++i) {
      step.terms.push_back(
          {values[i].number, factors[i] * values[i].inverse_scale * scale_ * radix_});
    }
    return add_step(std::move(step));
  }

  void take_inputs() {
    const field_row& keys = rules_.constants[0];
    rescale(small_radix_.inverse());
    state_.push_back(add_step({true, rules_.tag + keys[0], {}}));
    for (std::size_t i = 0; i < unseen_; ++i) {
      state_.push_back(add_step({true, keys[i + 1], {{i, field(1)}}}));
    }
  }

  /// The matrix after a full round, and the keys of the next.
  void mix(std::size_t next_round) {
    const std::size_t width = rules_.width;
    std::uint64_t denominator = 1;
    for (std::uint64_t i = width; i < 3 * width - 1; ++i) denominator = std::lcm(denominator, i);
    const std::vector<step_result> last = std::exchange(state_, {});
    rescale(field(denominator) * (last[0].power.inverse_scale * small_radix_).inverse());
    for (std::size_t i = 0; i < width; ++i) {
      hash_step step{true, rules_.constants[next_round][i] * scale_ * small_radix_, {}};
      for (std::size_t j = 0; j < width; ++j) {
        step.terms.push_back({last[j].power.number, field(denominator / (i + j + width))});
      }
      state_.push_back(add_step(std::move(step)));
    }
  }

  [[nodiscard]] linear_form unit_form(std::size_t index) const {
    linear_form form(unseen_ + rules_.partial_rounds + 1);
    form[index] = field(1);
    return form;
  }

  /// The state after a partial round and the next one's keys.
  [[nodiscard]] std::vector<linear_form> advance(std::vector<linear_form> forms,
                                                 std::size_t round) const {
    forms[0] = unit_form(unseen_ + round);
    std::vector<linear_form> next(rules_.width, linear_form(forms[0].size()));
    for (std::size_t i = 0; i < rules_.width; ++i) {
      next[i].back() = rules_.constants[half_full_rounds + round + 1][i];
      for (std::size_t j = 0; j < rules_.width; ++j) {
        for (std::size_t k = 0; k < next[i].size(); ++k) {
          if (forms[j][k] != field()) next[i][k] = next[i][k] + rules_.matrix[i][j] * forms[j][k];
        }
      }
    }
    return next;
  }

  /// For each target, the factors that make it from the window, but for a constant.
  static std::vector<field_row> express(std::span<const linear_form> targets,
                                        std::span<const known_form> window) {
    std::vector<field_row> rows(targets[0].size() - 1);
    for (std::size_t k = 0; k < rows.size(); ++k) {
      for (const known_form& each : window) rows[k].push_back(each.form[k]);
      for (const linear_form& each : targets) rows[k].push_back(each[k]);
    }
    solve_in_place(rows, window.size());
    std::vector<field_row> factors(targets.size());
    for (std::size_t i = 0; i < targets.size(); ++i) {
      for (std::size_t k = 0; k < window.size(); ++k)
        factors[i].push_back(rows[k][window.size() + i]);
    }
    return factors;
  }

  step_result add_from_window(const field_row& factors, std::span<const known_form> window,
                              const linear_form& target) {
    std::vector<held_value> values;
    field constant = target.back();
    for (std::size_t i = 0; i < window.size(); ++i) {
      values.push_back(window[i].value);
      constant = constant - factors[i] * window[i].form.back();
    }
    return add_full_step(factors, values, constant);
  }

  void run_partial_rounds() {
    std::vector<held_value> basis;
    std::vector<linear_form> forms(1);
    for (std::size_t i = 0; i < unseen_; ++i) {
      basis.push_back(state_[i + 1].sum);
      forms.push_back(unit_form(i));
    }
    std::vector<known_form> history;
    field_row recurrence;
    for (std::size_t round = 0; round < rules_.partial_rounds; ++round) {
      history.push_back({state_[0].power, unit_form(unseen_ + round)});
      forms = advance(std::move(forms), round);
      if (round < unseen_) {  // the history is too short yet
        basis.push_back(state_[0].power);
        state_[0] = add_full_step(forms[0], basis, forms[0].back());
      } else {
        const auto window = std::span(history).last(2 * unseen_ + 1);
        if (recurrence.empty()) recurrence = express(std::span(forms).first(1), window)[0];
        state_[0] = add_from_window(recurrence, window, forms[0]);
      }
      history.push_back({state_[0].sum, forms[0]});
    }
    const auto window = std::span(history).last(2 * unseen_);
    const std::vector<field_row> recovery = express(std::span(forms).subspan(1), window);
    for (std::size_t i = 1; i <= unseen_; ++i) {
      state_[i] = add_from_window(recovery[i - 1], window, forms[i]);
    }
  }

  const permutation& rules_;
  std::size_t unseen_;  // also the arity
  field radix_;
  field small_radix_;
  field scale_;
  field inverse_scale_;
  std::vector<step_result> state_;
  std::vector<hash_step> steps_;
};

}  // namespace

std::vector<hash_step> schedule_hash(const permutation& rules, radices kernel) {
  return scheduler(rules, kernel).run();
}

}  // namespace weir::detail
