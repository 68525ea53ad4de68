#include "sampling/working_set.hpp"

#include <numeric>
#include <set>
#include <stdexcept>

namespace bmakit {
namespace {

// The set, then the first other columns as the slots' initial contents.
std::vector<int> list_design_columns(const Problem& problem, const WorkingSetSettings& settings) {
  const ModelPrior& model_prior = problem.model_prior;
  const int column_count = problem.design->get_column_count();
  std::vector<int> columns = settings.columns;
  const std::set<int> distinct_columns(columns.begin(), columns.end());
  const auto is_valid = [&](int column) {
    return column >= 0 && column < column_count && model_prior.is_single_column_term(column);
  };
  if (!problem.supports_working_set() || !std::ranges::all_of(columns, is_valid) ||
      distinct_columns.size() != columns.size() || settings.pips.size() != columns.size() ||
      settings.sweep_count < 1 || settings.replace_count < 1 || settings.slot_count < 0 ||
      settings.scan_interval < 0) {
    throw std::invalid_argument(
        "a working set needs a supported problem, distinct single-column terms, and positive "
        "counts");
  }
  const std::size_t count = columns.size() + settings.slot_count;
  for (int column = 0; column < column_count && columns.size() < count; ++column) {
    if (!distinct_columns.contains(column)) columns.push_back(column);
  }
  return columns;
}

// The slots are forced columns, so the chain neither flips them nor counts them as terms.
ModelPrior restrict_model_prior(const ModelPrior& model_prior, Columns columns, int slot_count) {
  ModelPriorSettings settings{};
  for (int position = 0; position < std::ssize(columns); ++position) {
    settings.terms.add(Columns(&position, 1));
    settings.term_log_odds.push_back(model_prior.log_odds[columns[position]]);
  }
  settings.forced.resize(slot_count);
  std::iota(settings.forced.begin(), settings.forced.end(), static_cast<int>(columns.size()));
  settings.log_prior_by_size.resize(columns.size() + 1);
  settings.max_column_count = model_prior.max_column_count;
  return ModelPrior(settings);
}

ChainSettings create_chain_settings(int set_size) {
  ChainSettings settings;
  settings.is_systematic_scan = true;
  settings.ridge_interval = 2 * set_size;
  settings.conditional_interval = settings.round_length = 0;
  settings.min_early_rejection_term_count = 32;  // its improbable columns are consecutive
  return settings;
}

}  // namespace

WorkingSet::WorkingSet(const Problem& problem, const WorkingSetSettings& settings,
                       std::uint64_t seed)
    : parent_(problem),
      set_size_(static_cast<int>(settings.columns.size())),
      design_(std::make_shared<Design>(*problem.design, list_design_columns(problem, settings))),
      positions_(problem.design->get_column_count(), -1),
      problem_(design_, problem.prior,
               restrict_model_prior(problem.model_prior, settings.columns, get_slot_count()),
               problem.cancellation_token),
      chain_(problem_, create_chain_settings(set_size_), seed, {}),
      groups_(*design_, settings.pips),
      conditional_moments_(round_up(set_size_)),
      mean_moments_(conditional_moments_) {
  for (int position = 0; const int column : design_->get_parent_columns())
    assign_position(position++, column);
  problem_.model_prior.hash_keys.back() = problem.model_prior.hash_keys.back();
  if (settings.scan_interval > 0) problem.design->expect_all_rows();
  AdaptiveMoves moves;
  moves.replace_interval = std::max(set_size_ / settings.replace_count, 1);
  chain_.set_adaptive_moves(std::move(moves));
}

void WorkingSet::assign_position(int position, int column) {
  positions_[column] = position;
  problem_.model_prior.hash_keys[position] = parent_.model_prior.hash_keys[column];
}

int WorkingSet::count_other_columns(Columns columns) const {
  return static_cast<int>(std::ranges::count_if(columns, [this](int c) { return !is_in_set(c); }));
}

// The size prior absorbs the other terms, so the log posterior equals that of the whole problem.
void WorkingSet::load_model(Columns model, double ridge) {
  const ModelPrior& model_prior = parent_.model_prior;
  const Columns columns = design_->get_parent_columns();
  double other_log_odds = 0;
  other_term_count_ = 0;
  model_positions_.clear();
  for (int slot = set_size_; const int column : model) {
    if (positions_[column] < 0) {
      while (std::ranges::find(model, columns[slot]) != model.end()) ++slot;
      positions_[columns[slot]] = -1;
      assign_position(slot, column);
      design_->assign_column(slot, column);
    }
    model_positions_.push_back(positions_[column]);
    if (is_in_set(column)) continue;
    other_term_count_ += model_prior.is_first_column(column);
    other_log_odds += model_prior.log_odds[column];
  }
  for (int size = 0; size <= set_size_; ++size) {
    problem_.model_prior.log_prior_by_size[size] =
        model_prior.log_prior_by_size[other_term_count_ + size] + other_log_odds;
  }
  get_kernel().reset(model_positions_, ridge);
}

void WorkingSet::store_model(MetropolisKernel& kernel) {
  kernel.reset(get_state().columns, get_tableau().get_ridge());
}

ModelState WorkingSet::get_state() {
  ModelState state = get_kernel().get_state();
  model_.clear();
  for (const int position : state.columns)
    model_.push_back(design_->get_parent_columns()[position]);
  state.columns = model_;
  state.term_count += other_term_count_;
  return state;
}

int WorkingSet::find_weakest_column() const {
  int weakest = -1;
  double min_rss = kInfinity;
  for (const int position : get_tableau().get_model()) {
    const int column = design_->get_parent_columns()[position];
    if (!parent_.model_prior.is_single_column_term(column)) continue;
    if (const double rss = get_tableau().evaluate_flips(position).rss; rss < min_rss)
      weakest = column, min_rss = rss;
  }
  return weakest;
}

bool WorkingSet::try_loading(Columns flips, const std::function<bool()>& is_accepted) {
  get_state();
  proposed_model_ = model_;
  for (const int column : flips) {
    if (std::erase(proposed_model_, column) == 0) proposed_model_.push_back(column);
  }
  if (count_other_columns(proposed_model_) > get_slot_count()) return false;
  const double ridge = get_tableau().get_ridge();
  load_model(proposed_model_, ridge);
  if (is_accepted()) return true;
  load_model(model_, ridge);
  return false;
}

bool WorkingSet::try_flips(Columns flips, double log_uniform, double log_proposal_ratio) {
  if (count_other_columns(flips) == 0) {
    model_positions_.clear();
    for (const int column : flips) model_positions_.push_back(positions_[column]);
    return get_kernel().try_flips(model_positions_, log_uniform, log_proposal_ratio);
  }
  const double threshold = get_kernel().get_log_posterior() + log_uniform - log_proposal_ratio;
  return try_loading(flips, [&] { return get_kernel().get_log_posterior() > threshold; });
}

void WorkingSet::record_conditional_moments() {
  groups_.compute_moments(get_kernel(), conditional_moments_);
  const double fraction = 1.0 / ++recorded_count_;
  mean_moments_.mix_with(conditional_moments_, 1 - fraction, fraction);
}

// Between the parent's moves, its kernel has the model, and no moments are pending.
void WorkingSet::archive(Archive& archive) {
  archive(*design_, positions_, problem_.model_prior.hash_keys, chain_);
}

void WorkingSet::flush_moments(PosteriorMoments& moments) {
  recorded_count_ = 0;
  for (int position = 0; const int column : design_->get_parent_columns().first(set_size_)) {
    moments.inclusion[column] = mean_moments_.inclusion[position];
    moments.mean[column] = mean_moments_.mean[position];
    moments.variance[column] = mean_moments_.variance[position];
    ++position;
  }
  moments.shrinkage = mean_moments_.shrinkage;
  moments.variance_factor = mean_moments_.variance_factor;
  moments.gradient_statistic = mean_moments_.gradient_statistic;
}

}  // namespace bmakit
