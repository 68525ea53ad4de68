#include "mode_search/stepwise_candidates.hpp"

#include <Eigen/Cholesky>
#include <numeric>
#include <set>

#include "priors/g_priors.hpp"

namespace bmakit {
namespace {

class StepwiseSearch {
 public:
  StepwiseSearch(const Problem& problem, const CorrelationStructure& structure, Columns mode,
                 double rss, int row_count)
      : problem_(problem),
        design_(*problem.design),
        structure_(structure),
        column_count_(design_.get_column_count()),
        row_count_(row_count),
        scales_(Eigen::ArrayXd::Map(design_.get_squared_norms().data(), column_count_).rsqrt()),
        first_column_by_column_(column_count_, -1) {
    for (int term = 0; term < problem.model_prior.terms.size(); ++term) {
      const Columns columns = problem.model_prior.terms[term];
      for (const int column : columns) first_column_by_column_[column] = columns.front();
    }
    NestedModels current{{mode.begin(), mode.end()}, std::vector(mode.size() + 1, rss)};
    best_score_ = compute_scores(current).back();
    add_peaks(structure.backward_path, true);
    // With many residual degrees of freedom, the full model already shows every effect.
    if (structure.backward_path.columns.empty() || 2 * column_count_ > row_count)
      run_forward_backward_cycles(mode, rss);
  }

  std::vector<std::vector<int>> get_candidates() {
    constexpr std::size_t kMaxCandidateCount = 4;
    std::ranges::sort(peaks_, std::greater{});
    std::vector<std::vector<int>> candidates;
    for (const auto& [score, columns] : peaks_) {
      // A larger model's neighbourhood holds more mass, and the score is only approximate.
      const bool is_competitive = score > best_score_ - 20 - 0.1 * std::ssize(columns);
      const bool is_new = std::ranges::none_of(candidates, [&](const std::vector<int>& other) {
        std::vector<int> shared;
        std::ranges::set_intersection(columns, other, std::back_inserter(shared));
        return 4 * shared.size() >= 3 * std::max(columns.size(), other.size());
      });
      if (is_competitive && is_new && candidates.size() < kMaxCandidateCount)
        candidates.push_back(columns);
    }
    return candidates;
  }

 private:
  // Approximate log posteriors. Ridge priors are represented by local empirical Bayes.
  std::vector<double> compute_scores(const NestedModels& path) const {
    const ModelPrior& model_prior = problem_.model_prior;
    const LocalEmpiricalBayes empirical_bayes{row_count_ - 1.0};
    std::vector<double> scores;
    std::set<int> terms;
    double log_odds = 0;
    for (int size = 0; size <= std::ssize(path.columns); ++size) {
      const int term = size > 0 ? first_column_by_column_[path.columns[size - 1]] : -1;
      if (term >= 0 && terms.insert(term).second) log_odds += model_prior.log_odds[term];
      if (size > std::min(model_prior.max_column_count, row_count_ - 2) ||
          std::ssize(terms) > model_prior.max_term_count) {
        scores.push_back(-kInfinity);
        continue;
      }
      const double rss = std::clamp(path.rss[size], kMinRss, 1.0);
      const double log_evidence = problem_.prior->get_ridge() == 0
                                      ? problem_.prior->compute_log_weight(size, rss, 0)
                                      : empirical_bayes.compute_log_bayes_factor<double>(size, rss);
      scores.push_back(log_evidence + model_prior.log_prior_by_size[terms.size()] + log_odds);
    }
    return scores;
  }

  // Records the sizes whose score is the highest among similar sizes. Returns the gain in the best.
  double add_peaks(const NestedModels& path, bool starts_from_full_model) {
    if (path.columns.empty()) return 0;
    const std::vector<double> scores = compute_scores(path);
    const double previous_best = best_score_;
    const int max_size = static_cast<int>(path.columns.size());
    for (int size = 0; size < max_size + starts_from_full_model; ++size) {
      const auto low = scores.begin() + std::max(size * 2 / 3 - 2, 0);
      const auto high = scores.begin() + std::min(size * 4 / 3 + 2, max_size) + 1;
      if (std::max_element(low, high) != scores.begin() + size || scores[size] == -kInfinity)
        continue;
      std::vector<int> columns(path.columns.begin(), path.columns.begin() + size);
      std::ranges::sort(columns);
      peaks_.emplace_back(scores[size], std::move(columns));
      best_score_ = std::max(best_score_, scores[size]);
    }
    return best_score_ - previous_best;
  }

  Eigen::VectorXd get_correlations(int column) const {
    std::shared_ptr<const Doubles> holder;
    return Eigen::ArrayXd::Map(design_.get_gram_row(column, holder), column_count_) * scales_ *
           scales_[column];
  }

  // Single precision resolves little beside a near-perfect fit, so its residual becomes the target.
  void set_target(Columns fixed_columns) {
    const Eigen::VectorXd products =
        Eigen::ArrayXd::Map(design_.get_response_products().data(), column_count_) * scales_;
    fixed_columns_.assign(fixed_columns.begin(), fixed_columns.end());
    design_.fetch_gram_rows(fixed_columns);
    Eigen::MatrixXd rows(column_count_, fixed_columns.size());
    for (int i = 0; i < rows.cols(); ++i) rows.col(i) = get_correlations(fixed_columns[i]);
    Eigen::MatrixXd gram = rows(fixed_columns_, Eigen::all);
    gram.diagonal().array() += 1e-12;
    const Eigen::VectorXd fixed_products = products(fixed_columns_);
    Eigen::MatrixXd coefficients = fixed_products;
    if (rows.cols() > 0) Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>>(gram).solveInPlace(coefficients);
    target_rss_ = 1 - coefficients.col(0).dot(fixed_products);
    target_ = ((products - rows * coefficients.col(0)) / std::sqrt(target_rss_)).cast<float>();
  }

  // Without a correlation matrix, one pass over the data serves the best few columns.
  int select_next_column(ForwardSelection& selection) const {
    const int best = selection.find_best_column();
    if (best < 0 || structure_.correlations.size() > 0 || design_.has_gram_row(best)) return best;
    const Eigen::ArrayXf& gains = selection.get_gains();
    std::vector<int> leading;
    for (int column = 0; column < column_count_; ++column) {
      if (gains[column] > 0.5F * gains[best]) leading.push_back(column);
    }
    std::ranges::stable_sort(leading, {}, [&](int column) { return -gains[column]; });
    std::erase_if(leading, [&](int column) { return design_.has_gram_row(column); });
    design_.fetch_gram_rows(
        Columns(leading).first(std::min<std::size_t>(leading.size(), kVectorsPerPass)));
    return best;
  }

  // Adds `initial`, and then the best columns. Returns their correlation matrix. Where a step
  // costs a pass over the data, it stops early if the first steps gain no more than noise would.
  Eigen::MatrixXd select_forward(ForwardSelection& selection, const std::vector<int>& initial,
                                 int max_size) const {
    constexpr int kTrialStepCount = 12;
    const bool has_matrix = structure_.correlations.size() > 0;
    const double log_count = std::log(column_count_);
    const double noise_level = 2 * log_count - std::log(std::numbers::pi * log_count);
    Eigen::MatrixXd gram(max_size, max_size);
    const auto add_column = [&](int column) {
      problem_.cancellation_token->throw_if_cancelled();
      const Eigen::VectorXf row = has_matrix ? structure_.correlations.col(column).eval()
                                             : get_correlations(column).cast<float>().eval();
      selection.add(column, row);
      const int last = static_cast<int>(selection.get_selected().size()) - 1;
      for (int i = 0; i <= last; ++i)
        gram(i, last) = gram(last, i) = row[selection.get_selected()[i]];
    };
    selection.reset(target_);
    if (!has_matrix) design_.fetch_gram_rows(initial);
    for (const int column : initial) {
      if (!selection.is_full() && selection.is_available(column)) add_column(column);
    }
    double excess = 0;
    for (int step = 1; !selection.is_full() && selection.get_rss() > 1e-4F; ++step) {
      const int best = select_next_column(selection);
      if (best < 0) break;
      const double residual_count = row_count_ - 1.0 - selection.get_selected().size();
      excess += residual_count * selection.get_gains()[best] / selection.get_rss() - noise_level;
      add_column(best);
      if (step == kTrialStepCount && !has_matrix && excess < 0) break;
    }
    const Eigen::Index size = std::ssize(selection.get_selected());
    return gram.topLeftCorner(size, size);
  }

  // Forward selection to about n / 2 columns includes the true ones among false ones, and backward
  // elimination then removes the false ones. Each further cycle restarts from the strongest.
  void run_forward_backward_cycles(Columns mode, double mode_rss) {
    constexpr int kMaxCycleCount = 9;
    constexpr double kFreeOperationCount = 2e7, kRidge = 1e-5;
    int max_size = std::min({row_count_ / 2, column_count_, (1 << 25) / column_count_, 1000});
    // A supplied Gram matrix may be indefinite in models beyond the size limit.
    const ModelPrior& model_prior = problem_.model_prior;
    if (!design_.has_rows() && model_prior.multi_column_terms.empty()) {
      max_size = std::min(max_size,
                          model_prior.max_term_count + static_cast<int>(model_prior.forced.size()));
    }
    if (std::ssize(mode) >= max_size || mode_rss < 1e-11) return;
    set_target(mode_rss < 1e-2 ? mode : Columns{});
    ForwardSelection selection(column_count_, max_size);
    std::vector<int> initial(mode.begin(), mode.end());
    const double operation_count = 0.5 * max_size * max_size * column_count_;
    for (int cycle = 0; cycle < kMaxCycleCount; ++cycle) {
      const Eigen::MatrixXd gram = select_forward(selection, initial, max_size);
      const std::vector<int>& selected = selection.get_selected();
      if (selected.empty()) return;
      const BackwardElimination elimination(selected, gram, target_(selected).cast<double>(),
                                            kRidge);
      const NestedModels path = elimination.run_greedy(*problem_.cancellation_token);
      const bool has_improved = add_peaks(restore_fixed_columns(path), false) > 3;
      if (!has_improved && (cycle + 1) * operation_count > kFreeOperationCount) return;
      initial = fixed_columns_;
      initial.insert(initial.end(), path.columns.begin(),
                     path.columns.begin() + (std::ssize(path.columns) >> (1 + cycle % 3)));
    }
  }

  // Converts a path for the target to one for the response.
  NestedModels restore_fixed_columns(const NestedModels& path) const {
    NestedModels result{fixed_columns_, std::vector(fixed_columns_.size(), 1.0)};
    result.rss.push_back(target_rss_);
    for (std::size_t i = 0; i < path.columns.size(); ++i) {
      if (std::ranges::count(fixed_columns_, path.columns[i]) > 0) continue;
      result.columns.push_back(path.columns[i]);
      result.rss.push_back(target_rss_ * path.rss[i + 1]);
    }
    return result;
  }

  const Problem& problem_;
  const Design& design_;
  const CorrelationStructure& structure_;
  int column_count_, row_count_;
  Eigen::ArrayXd scales_;
  std::vector<int> first_column_by_column_, fixed_columns_;
  Eigen::VectorXf target_;
  double target_rss_ = 1, best_score_;
  std::vector<std::pair<double, std::vector<int>>> peaks_;
};

}  // namespace

std::vector<std::vector<int>> find_stepwise_candidates(const Problem& problem,
                                                       const CorrelationStructure& structure,
                                                       Columns mode, double rss, int row_count) {
  return StepwiseSearch(problem, structure, mode, rss, row_count).get_candidates();
}

}  // namespace bmakit
