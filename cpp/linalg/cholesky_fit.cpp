#include "linalg/cholesky_fit.hpp"

#include <Eigen/Cholesky>
#include <numeric>

#include "linalg/factorize.hpp"

namespace bmakit {

namespace {

constexpr double kMaxErrorAmplification = 1e6;
constexpr int kMinBlockedSize = 48;

}  // namespace

bool CholeskyFit::try_blocked_cholesky(const Design& design, Columns model, double ridge) {
  const Eigen::Index size = std::ssize(model);
  Eigen::MatrixXd gram(size, size);
  Eigen::VectorXd norms(size), products(size);
  for (Eigen::Index j = 0; j < size; ++j) {
    design.get_gram(model[j], model.subspan(j), &gram(j, j), 1);
    gram(j, j) = norms[j] = design.get_squared_norms()[model[j]] + ridge;
    products[j] = design.get_response_products()[model[j]];
  }
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> cholesky(gram);
  if (cholesky.info() != Eigen::Success) return false;
  const Eigen::MatrixXd inverse = invert_upper(gram.transpose());
  const Eigen::VectorXd projections = inverse.transpose() * products;
  Eigen::Map<Eigen::VectorXd>(coefficients.data(), size) = inverse * projections;
  for (Eigen::Index i = 0; i < size; ++i)
    std::copy_n(inverse.col(i).data(), i + 1, &inverse_factor[get_triangle_length(i)]);
  rss = 1 - projections.squaredNorm();
  const double inflation = inverse.cwiseAbs2().rowwise().maxCoeff().cwiseProduct(norms).maxCoeff();
  return rss * kMaxErrorAmplification > inflation;
}

// Each column adds a row to W: its normalised residual on the preceding columns.
bool CholeskyFit::try_cholesky(const Design& design, Columns model, double ridge) {
  if (model.size() >= kMinBlockedSize) return try_blocked_cholesky(design, model, ridge);
  double inflation = 1;
  rss = 1;
  products_.resize(model.size());
  for (std::size_t j = 0; j < model.size(); ++j) {
    double* const new_row = &inverse_factor[get_triangle_length(j)];
    for (std::size_t i = 0; i < j; ++i) products_[i] = design.get_gram(model[j], model[i]);
    const double norm = design.get_squared_norms()[model[j]] + ridge;
    double pivot = norm, response = design.get_response_products()[model[j]];
    for (std::size_t i = 0; i < j; ++i) {
      const double* const row = &inverse_factor[get_triangle_length(i)];
      const double projection = std::inner_product(row, row + i + 1, products_.data(), 0.0);
      for (std::size_t c = 0; c <= i; ++c) new_row[c] -= projection * row[c];
      pivot -= projection * projection;
      response -= products_[i] * coefficients[i];
    }
    if (!(pivot * kMaxErrorAmplification > norm)) return false;
    const double scale = 1 / std::sqrt(pivot);
    new_row[j] = 1;
    for (std::size_t c = 0; c <= j; ++c) {
      new_row[c] *= scale;
      coefficients[c] += new_row[c] * response * scale;
      inflation =
          std::max(inflation, new_row[c] * new_row[c] * design.get_squared_norms()[model[c]]);
    }
    rss -= response * response / pivot;
  }
  return rss * kMaxErrorAmplification > inflation;
}

void CholeskyFit::fit_model(const Design& design, Columns model, double ridge) {
  const int size = static_cast<int>(model.size());
  inverse_factor.assign(get_triangle_length(size), 0);
  coefficients.assign(size, 0);
  if (try_cholesky(design, model, ridge)) return;
  const Eigen::MatrixXd factorization = factorize_model(design, model, {}, ridge);
  const Eigen::MatrixXd inverse = invert_upper(factorization.topLeftCorner(size, size));
  for (int i = 0; i < size; ++i)
    std::copy_n(inverse.col(i).data(), i + 1, &inverse_factor[get_triangle_length(i)]);
  const ModelFit fit = extract_fit(factorization, model, ridge);
  coefficients = fit.coefficients;
  rss = fit.rss;
}

void CholeskyFit::fit_model(const Design& design, Columns model, double ridge, ModelFit& fit) {
  fit_model(design, model, ridge);
  const int size = static_cast<int>(model.size());
  fit.columns.assign(model.begin(), model.end());
  fit.ridge = ridge;
  fit.coefficients = coefficients;
  fit.rss = rss;
  fit.log_det = 0;
  fit.inverse.reset(size, size);
  for (int r = 0; r < size; ++r) {
    const double* const row = &inverse_factor[get_triangle_length(r)];
    if (ridge > 0) fit.log_det -= std::log(row[r] * row[r] * ridge);
    for (int i = 0; i <= r; ++i) {
      for (int j = 0; j <= r; ++j) fit.inverse[i][j] += row[i] * row[j];
    }
  }
}

}  // namespace bmakit
