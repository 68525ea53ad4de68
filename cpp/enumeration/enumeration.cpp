#include "enumeration/enumeration.hpp"

#include "enumeration/superset_bounds.hpp"
#include "posterior/moment_accumulator.hpp"
#include "special/numerics.hpp"

namespace bmakit {
namespace {

constexpr int kLaneBits = std::countr_zero(static_cast<unsigned>(kLanes));
constexpr int kMaxChunkBits = 12;
// With many roots, subtrees are shallow enough for the totals to stay in cache.
constexpr int kMaxMixtureDepth = 13;

// A chunk takes a few milliseconds, until the chunk count reaches 2^kMaxChunkBits.
int compute_chunk_bits(const Problem& problem, int large_term_count) {
  const int min_chunk_term_count =
      !Enumeration::uses_tree(problem)
          ? 10
          : kLaneBits + (problem.get_ridge_mixture() ? kMaxMixtureDepth : 17);
  return std::clamp(problem.model_prior.terms.size() - min_chunk_term_count, large_term_count,
                    kMaxChunkBits);
}

}  // namespace

bool Enumeration::uses_tree(const Problem& problem) {
  return is_tree_eligible(problem.model_prior.term_column_counts, problem.has_evaluator());
}

int Enumeration::count_large_terms(Doubles term_column_counts) {
  constexpr double kMinColumnCount = 64;
  constexpr std::ptrdiff_t kMaxLargeTermCount = 6;
  const auto is_large = [](double column_count) { return column_count >= kMinColumnCount; };
  return static_cast<int>(
      std::min(std::ranges::count_if(term_column_counts, is_large), kMaxLargeTermCount));
}

// Each level stores a factor that is quadratic in its remaining column count, in every lane.
bool Enumeration::is_tree_eligible(Doubles term_column_counts, bool has_evaluator) {
  if (has_evaluator) return false;
  std::ranges::sort(term_column_counts);
  term_column_counts.resize(term_column_counts.size() - count_large_terms(term_column_counts));
  double column_count = 0, squared_count_sum = 0;
  for (const double term_column_count : term_column_counts) {
    column_count += term_column_count;
    squared_count_sum += column_count * column_count;
  }
  return column_count <= subtree::kMaxColumnCount && squared_count_sum < 1.2e6;
}

Enumeration::Enumeration(const Problem& problem, EnumerationSettings settings)
    : problem_(problem),
      term_count_(problem.model_prior.terms.size()),
      large_term_count_(
          uses_tree(problem) ? count_large_terms(problem.model_prior.term_column_counts) : 0),
      chunk_bits_(compute_chunk_bits(problem, large_term_count_)),
      depth_(std::clamp(term_count_ - kLaneBits - chunk_bits_, 0,
                        problem.get_ridge_mixture() ? kMaxMixtureDepth : term_count_)),
      settings_(std::move(settings)),
      total_(create_partial_result()) {
  if (term_count_ > subtree::kMaxTermCount) {
    throw std::invalid_argument("enumeration supports at most " +
                                std::to_string(subtree::kMaxTermCount) + " free terms; got " +
                                std::to_string(term_count_));
  }
  if (problem.has_evaluator()) prepare_iterative_fits();
  if (!uses_tree(problem)) return;
  for (std::uint64_t subset = 0; subset < 1u << large_term_count_; ++subset)
    roots_.push_back(create_roots(subset));
}

std::vector<TreeRoot> Enumeration::create_roots(std::uint64_t large_term_subset) const {
  const int tree_term_count = term_count_ - large_term_count_;
  std::vector<TreeRoot> roots;
  const auto add_root = [&](double ridge, double log_weight, double log_pruning_tolerance) {
    problem_.cancellation_token->throw_if_cancelled();
    roots.emplace_back(problem_, settings_.order, tree_term_count,
                       large_term_subset << tree_term_count, ridge, log_weight,
                       log_pruning_tolerance, settings_.min_listed_log_posterior);
  };
  const std::optional<RidgeGrid>& grid = settings_.grid;
  if (!grid) {
    add_root(problem_.prior->get_ridge(), 0, settings_.log_pruning_tolerance);
    return roots;
  }
  for (const long index : grid->indices) {
    const double ridge = std::exp(index * grid->step);
    add_root(ridge,
             problem_.get_ridge_mixture()->compute_log_ridge_weight(ridge) + std::log(grid->step),
             std::max(grid->log_negligible_weight,
                      settings_.log_pruning_tolerance - std::log(grid->indices.size())));
  }
  return roots;
}

PartialEnumeration Enumeration::create_partial_result() const {
  KeptModels models{TopKModels(settings_.model_capacity, threshold_, std::nullopt), std::nullopt};
  if (settings_.sample_capacity > 0)
    models.sample.emplace(settings_.sample_capacity, sample_threshold_, settings_.sample_seed);
  return {std::vector(settings_.grid ? settings_.grid->indices.size() : 1,
                      PosteriorMoments(round_up(problem_.design->get_column_count()))),
          std::move(models)};
}

PartialEnumeration Enumeration::run_chunk(int chunk) const {
  PartialEnumeration partial_result = create_partial_result();
  partial_result.chunk_count = 1;
  chunk ^= static_cast<int>(settings_.first_mask >> (term_count_ - chunk_bits_));
  roots_.empty() ? run_without_tree(chunk, partial_result) : run_in_tree(chunk, partial_result);
  partial_result.models.top.prune();
  return partial_result;
}

// The highest bits of a chunk are the large terms.
void Enumeration::run_in_tree(int chunk, PartialEnumeration& partial_result) const {
  const int tree_bits = chunk_bits_ - large_term_count_;
  const std::vector<TreeRoot>& roots = roots_[chunk >> tree_bits];
  if (roots.front().is_empty()) return;
  const auto traversal = std::make_unique<SubtreeTraversal>(problem_, roots.front(), depth_);
  const std::uint64_t subtree_count = std::uint64_t{1} << (term_count_ - chunk_bits_ - depth_);
  const std::uint64_t first = chunk % (1 << tree_bits) * subtree_count;
  for (std::uint64_t i = 0; i < subtree_count; i += kLanes)
    traversal->run_subtrees(roots, first + i, partial_result.moments, partial_result.models);
  partial_result.log_pruned_mass = traversal->get_log_pruned_mass();
}

void Enumeration::merge_partial_result(const PartialEnumeration& partial_result) {
  for (std::size_t node = 0; node < total_.moments.size(); ++node)
    total_.moments[node].merge(partial_result.moments.at(node));
  total_.models.top.merge(partial_result.models.top);
  total_.models.top.prune();
  threshold_ = total_.models.top.get_threshold();
  if (total_.models.sample) {
    total_.models.sample->merge(partial_result.models.sample.value());
    sample_threshold_ = total_.models.sample->get_threshold();
  }
  total_.log_pruned_mass = log_add_exp(total_.log_pruned_mass, partial_result.log_pruned_mass);
  total_.chunk_count += partial_result.chunk_count;
}

std::vector<int> Enumeration::decode_mask(std::uint64_t mask) const {
  std::vector<int> model = problem_.model_prior.forced;
  for (; mask != 0; mask &= mask - 1) {
    const Columns term = problem_.model_prior.terms[settings_.order[std::countr_zero(mask)]];
    model.insert(model.end(), term.begin(), term.end());
  }
  return model;
}

// A greedy search bounds the total weight from below. It also ranks the terms, so that those that
// flip most often are those that change the fit least.
void Enumeration::prepare_iterative_fits() {
  constexpr int kPassCount = 3;
  constexpr double kLogNegligibleMass = -15;  // its relative error is a few percent
  MomentAccumulator accumulator(problem_);
  if (accumulator.needs_surrogate_fit() || problem_.model_prior.max_term_count < term_count_)
    return;
  const auto compute_log_weight = [&](std::uint64_t mask) {
    const std::vector<int> model = decode_mask(mask);
    const double log_prior = problem_.compute_log_prior(model);
    return log_prior == -kInfinity ? log_prior : log_prior + accumulator.evaluate_model(model);
  };
  std::uint64_t best_mask = 0;
  double best = compute_log_weight(0);
  std::vector<double> importance(term_count_), neighbor_log_weights(term_count_);
  for (int index = 0; index < kPassCount * term_count_; ++index) {
    const int bit = index % term_count_;
    const std::uint64_t mask = best_mask ^ std::uint64_t{1} << bit;
    const double log_weight = compute_log_weight(mask), gain = log_weight - best;
    neighbor_log_weights[bit] = std::min(log_weight, best);
    importance[settings_.order[bit]] = std::isnan(gain) ? 0 : mask > best_mask ? gain : -gain;
    if (gain > 0) std::tie(best, best_mask) = std::pair(log_weight, mask);
  }
  std::ranges::stable_sort(settings_.order, {}, [&](int term) { return importance[term]; });
  // If the full model has a maximum-likelihood fit, so has every model that is stopped early.
  const std::uint64_t full_mask = (std::uint64_t{1} << term_count_) - 1;
  if (accumulator.evaluate_model(decode_mask(full_mask)) == -kInfinity) return;
  negligible_log_weight_ = best + kLogNegligibleMass - term_count_ * std::numbers::ln2;
  if (!skips_negligible_models()) return;
  // However concentrated the posterior is, the list of top models stays useful.
  std::ranges::sort(neighbor_log_weights, std::greater{});
  negligible_log_weight_ = std::min(negligible_log_weight_, neighbor_log_weights[3] - 1);
}

// Skipped models cannot be listed, so none is skipped if most are to be listed.
bool Enumeration::skips_negligible_models() const {
  return negligible_log_weight_ > -kInfinity && chunk_bits_ > 0 &&
         std::ldexp(0.25, term_count_) > settings_.model_capacity;
}

void Enumeration::run_without_tree(int chunk, PartialEnumeration& partial_result) const {
  const std::uint64_t count = std::uint64_t{1} << (term_count_ - chunk_bits_);
  MomentAccumulator accumulator(problem_);
  accumulator.set_negligible_log_weight(negligible_log_weight_);
  // In Gray code order, each iterative fit starts one flip from the last.
  const bool uses_gray_code =
      !accumulator.needs_surrogate_fit() && problem_.model_prior.max_term_count >= term_count_;
  SupersetBounds bounds(problem_.model_prior, settings_.order, skips_negligible_models());
  for (std::uint64_t index = chunk * count; index < (chunk + 1) * count; ++index) {
    // Adding the lowest set bit skips no mask with fewer set bits.
    while (std::popcount(index) > problem_.model_prior.max_term_count &&
           index < (chunk + 1) * count)
      index += index & -index;
    if (index >= (chunk + 1) * count) break;
    const std::uint64_t mask = uses_gray_code ? index ^ index >> 1 : index;
    const std::vector<int> model = decode_mask(mask);
    const double log_prior = problem_.compute_log_prior(model);
    if (log_prior == -kInfinity) continue;
    if (const double bound = bounds.compute_bound(mask) + log_prior;
        bound < negligible_log_weight_) {
      partial_result.log_pruned_mass = log_add_exp(partial_result.log_pruned_mass, bound);
      continue;
    }
    const double log_bayes_factor = accumulator.evaluate_model(model),
                 log_weight = log_bayes_factor + log_prior;
    bounds.record(mask, log_bayes_factor, accumulator.get_max_column_penalty());
    accumulator.add_model(log_weight);
    partial_result.models.try_insert(log_weight, mask);
  }
  partial_result.moments.front() = accumulator.compute_moments();
}

ModelList Enumeration::get_top_models() const {
  ModelList list;
  std::optional<MomentAccumulator> accumulator;
  for (const TopKModels::Entry& entry : total_.models.top.sort_entries()) {
    const std::vector<int> model = decode_mask(entry.mask);
    double log_posterior = entry.log_posterior;
    if (log_posterior < negligible_log_weight_) {
      if (skips_negligible_models()) break;
      if (!accumulator) accumulator.emplace(problem_);
      log_posterior = accumulator->evaluate_model(model) + problem_.compute_log_prior(model);
    }
    if (log_posterior > -kInfinity) list.add(problem_, model, log_posterior);
  }
  list.recompute_evidence(problem_);
  return list;
}

std::pair<ModelList, double> Enumeration::get_sample() const {
  std::pair<ModelList, double> result;
  for (const TopKModels::Entry& entry : total_.models.sample.value().sort_entries()) {
    result.first.add(problem_, decode_mask(entry.mask), entry.log_posterior);
    result.second = entry.log_priority;
  }
  return result;
}

double Enumeration::estimate_visit_count() const {
  constexpr int kPathCount = 2000;
  const std::size_t path_count = kPathCount / roots_.size();
  Random random(0);
  double total = 0;
  for (const std::vector<TreeRoot>& roots : roots_) {
    if (roots.front().is_empty()) continue;
    const auto traversal = std::make_unique<SubtreeTraversal>(problem_, roots.front(), depth_);
    for (std::size_t path = 0; path < path_count; ++path)
      total += traversal->estimate_visit_count(roots.front(), random);
  }
  return total / path_count;
}

}  // namespace bmakit
