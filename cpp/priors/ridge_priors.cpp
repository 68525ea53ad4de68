#include "priors/ridge_priors.hpp"

namespace bmakit {

double ConjugateRidge::compute_log_weight(int, double rss, double) const {
  return -0.5 * degrees_of_freedom_ * std::log((rss + b0_) * (1 / (1 + b0_)));
}

void ConjugateRidge::evaluate_batch(EvidenceBatch& batch, double) const {
  const double inverse_null_scale = 1 / (1 + b0_),
               variance_multiplier = 1 / (degrees_of_freedom_ - 2);
  for (int i = 0; i < batch.count; i += kLanes) {
    const Vec residual_scale = simd::load(&batch.rss[i]) + b0_;
    simd::store(&batch.log_weight[i],
                -0.5 * degrees_of_freedom_ * simd::log(residual_scale * inverse_null_scale));
    simd::store(&batch.variance_factor[i], residual_scale * variance_multiplier);
  }
}

double ConjugateRidge::compute_log_bayes_factor(const Design& design, Columns model) const {
  const ModelFit fit = fit_by_qr(design, model, ridge_);
  return compute_log_weight(fit.size(), fit.rss, ridge_) - 0.5 * fit.log_det;
}

void ConjugateRidge::compute_components(const Design& design, Columns model, CholeskyFit& scratch,
                                        std::vector<MixtureComponent>& result) const {
  scratch.fit_model(design, model, ridge_);
  result = {{1, ridge_, 1, (scratch.rss + b0_) / degrees_of_freedom_}};
}

StudentRidge::StudentRidge(const Design& design, StudentSettings settings) : settings_(settings) {
  null_log_evidence_ = compute_log_bayes_factor(design, {});
}

double StudentRidge::compute_log_ridge_weight(double ridge) const {
  return -0.5 * settings_.degrees_of_freedom * std::log(ridge / settings_.compute_null_ridge()) -
         null_log_evidence_;
}

template <class T>
BMAKIT_INLINE static T compute_student_log_weight(const StudentSettings& settings, T rss,
                                                  double ridge) {
  const T residual_scale = (rss + settings.b0) * (1 / (settings.variance * ridge));
  if (settings.inverse_df == 0) return -0.5 * residual_scale;
  const double power = -0.5 * (settings.degrees_of_freedom + 1 / settings.inverse_df);
  // The rounding error of 1 + x is amplified by ν, so only a large ν requires log1p.
  const T x = residual_scale * settings.inverse_df;
  return power * (settings.inverse_df > 1e-4 ? simd::log(1 + x) : simd::log1p(x));
}

double StudentRidge::compute_log_weight(int, double rss, double ridge) const {
  return compute_student_log_weight(settings_, rss, ridge);
}

void StudentRidge::evaluate_batch(EvidenceBatch& batch, double ridge) const {
  const StudentSettings settings = settings_;
  const double error_variance = settings.variance * ridge;
  const double variance_multiplier =
      1 / (1 + settings.inverse_df * (settings.degrees_of_freedom - 2));
  for (int i = 0; i < batch.count; i += kLanes) {
    const Vec rss = simd::load(&batch.rss[i]);
    simd::store(&batch.log_weight[i], compute_student_log_weight(settings, rss, ridge));
    simd::store(&batch.variance_factor[i],
                (error_variance + settings.inverse_df * (rss + settings.b0)) * variance_multiplier);
  }
}

double StudentRidge::compute_curvature_bound(int size) const {
  const double variance_curvature = settings_.degrees_of_freedom + 0.5 * size;
  return 0.5 * (settings_.inverse_df > 0
                    ? std::min(variance_curvature, size + 1 / settings_.inverse_df)
                    : variance_curvature);
}

std::vector<RidgeMixture::Node> StudentRidge::compute_nodes(RidgePath& path, double step) const {
  std::vector<Node> modes;
  const auto create_node = [&](long index) {
    const RidgePoint point = path.evaluate_at(std::exp(index * step));
    return Node{index,
                compute_log_integrand(path.size(), point.rss, point.get_log_det(), point.ridge),
                point.rss};
  };
  RidgeModes(settings_, path, ModeKind::kLogRidge).for_each([&](const RidgePoint& mode) {
    modes.push_back(create_node(std::lround(std::log(mode.ridge) / step)));
  });
  const double cutoff = std::ranges::max(modes, {}, &Node::log_weight).log_weight - kNegligibleLog;

  std::vector<Node> nodes;
  for (const Node& mode : modes) {
    const long first_new =
        nodes.empty() ? std::numeric_limits<long>::min() : nodes.back().index + 1;
    if (mode.log_weight < cutoff || mode.index < first_new) continue;
    const std::size_t start = nodes.size();
    nodes.push_back(mode);
    while (nodes.back().log_weight > cutoff && nodes.back().index > first_new) {
      nodes.push_back(create_node(nodes.back().index - 1));
    }
    std::reverse(nodes.begin() + start, nodes.end());
    while (nodes.back().log_weight > cutoff) nodes.push_back(create_node(nodes.back().index + 1));
  }
  return nodes;
}

double StudentRidge::compute_log_bayes_factor(const Design& design, Columns model) const {
  RidgePath path(design, model, get_ridge());
  const double step = compute_trapezoid_step(compute_curvature_bound(path.size()), 26);
  return compute_log_integral(compute_nodes(path, step), step);
}

void StudentRidge::compute_components(const Design& design, Columns model, CholeskyFit& scratch,
                                      std::vector<MixtureComponent>& result) const {
  RidgePath path(design);
  scratch.fit_model(design, model, get_ridge(), path.get_initial_fit());
  path.reset_path();
  // The grid must also resolve the distribution of σ². Under the normal prior the nodes are its
  // values, on one grid for all models; otherwise it has `precision` in log λ at each node.
  const double precision =
      0.5 / (settings_.inverse_df * (1 + settings_.inverse_df * settings_.degrees_of_freedom));
  const double step = compute_trapezoid_step(
      settings_.inverse_df == 0 ? settings_.degrees_of_freedom
                                : std::max(compute_curvature_bound(path.size()),
                                           std::min(precision, 50 * settings_.degrees_of_freedom)),
      22);
  const std::vector<Node> all_nodes = compute_nodes(path, step);
  const double log_total = compute_log_integral(all_nodes, 1);
  result.clear();
  for (const Node& node : all_nodes) {
    if (node.log_weight < log_total - 26) continue;
    const double ridge = std::exp(node.index * step);
    const double residual_scale =
        settings_.variance * ridge + settings_.inverse_df * (node.rss + settings_.b0);
    result.push_back({std::exp(node.log_weight - log_total), ridge, 1,
                      residual_scale / (1 + settings_.inverse_df * settings_.degrees_of_freedom)});
  }
}

}  // namespace bmakit
