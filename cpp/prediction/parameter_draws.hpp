// Draws of σ and the coefficients from their exact posterior in specified models.
#pragma once

#include "model_space/problem.hpp"
#include "prediction/model_sample.hpp"

namespace bmakit {

// One draw for each of `models`, which index the sample. Repeated models reuse their fit when they
// are consecutive and sorted by `uniforms`.
struct ParameterDraws {
  std::vector<int> models;
  std::vector<double> uniforms;
  std::vector<double> sigmas;        // on input: √(ν / χ²_ν)
  std::vector<double> coefficients;  // concatenated; on input: standard normals

  void transform(const Problem& problem, const ModelSample& sample);
};

}  // namespace bmakit
