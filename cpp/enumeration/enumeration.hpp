// Exhaustive enumeration in independent chunks. The partition depends only on the problem, and
// partial results are merged in chunk order.
#pragma once

#include <atomic>
#include <optional>

#include "enumeration/ridge_grid.hpp"
#include "enumeration/subtree_traversal.hpp"
#include "posterior/model_list.hpp"

namespace bmakit {

struct EnumerationSettings {
  int model_capacity;
  // A permutation of the terms. In ascending order of column count, and fastest with high-inclusion
  // terms last.
  std::vector<int> order;
  // Chunk 0 holds this model. A probable one raises the thresholds of the kept models early.
  std::uint64_t first_mask;
  double log_pruning_tolerance;  // the log of the mass that may be pruned
  // If set, pruning keeps every model whose log posterior reaches it, and protects the variances.
  std::optional<double> min_listed_log_posterior;
  int sample_capacity;  // of the priority sample, or 0 for none
  std::uint64_t sample_seed;
  std::optional<RidgeGrid> grid;  // for a ridge mixture in the tree
};

// The result of a subset of the chunks.
struct PartialEnumeration {
  std::vector<PosteriorMoments> moments;  // by ridge grid node
  KeptModels models;
  double log_pruned_mass = -kInfinity;
  int chunk_count = 0;

  void archive(Archive& archive) { archive(moments, models, log_pruned_mass, chunk_count); }
};

class Enumeration {
 public:
  // Whether the vectorised tree applies. Otherwise models are evaluated one at a time.
  static bool is_tree_eligible(Doubles term_column_counts, bool has_evaluator);
  // The number of terms, of those with the most columns, that are decided outside the tree.
  static int count_large_terms(Doubles term_column_counts);
  static bool uses_tree(const Problem& problem);

  Enumeration(const Problem& problem, EnumerationSettings settings);

  int get_chunk_count() const { return 1 << chunk_bits_; }
  PartialEnumeration create_partial_result() const;
  PartialEnumeration run_chunk(int chunk) const;
  void merge_partial_result(const PartialEnumeration& partial_result);

  const PartialEnumeration& get_total() const { return total_; }
  ModelList get_top_models() const;
  // In descending order of priority. Also returns the lowest log priority.
  std::pair<ModelList, double> get_sample() const;

  // Estimates the number of unpruned models at the first grid node.
  double estimate_visit_count() const;

 private:
  std::vector<int> decode_mask(std::uint64_t mask) const;
  std::vector<TreeRoot> create_roots(std::uint64_t large_term_subset) const;
  void run_in_tree(int chunk, PartialEnumeration& partial_result) const;
  void prepare_iterative_fits();
  bool skips_negligible_models() const;
  void run_without_tree(int chunk, PartialEnumeration& partial_result) const;

  const Problem& problem_;
  int term_count_, large_term_count_, chunk_bits_, depth_;
  EnumerationSettings settings_;
  std::vector<std::vector<TreeRoot>> roots_;   // by subset of the large terms, then by grid node
  double negligible_log_weight_ = -kInfinity;  // evidence below it is approximate
  std::atomic<double> threshold_{std::numeric_limits<double>::lowest()};
  std::atomic<double> sample_threshold_{std::numeric_limits<double>::lowest()};
  PartialEnumeration total_;
};

}  // namespace bmakit
