#include "bindings/bindings.hpp"
#include "linalg/reduce.hpp"
#include "linalg/tableau.hpp"

namespace bmakit {
namespace {

MatrixView create_matrix_view(const py::array& array) {
  if (array.ndim() != 2)
    throw std::invalid_argument("array.ndim must be 2; got " + std::to_string(array.ndim()));
  MatrixView view{{},
                  array.shape(0),
                  array.shape(1),
                  array.strides(0) / array.itemsize(),
                  array.strides(1) / array.itemsize()};
  const auto try_dtype = [&]<class T>(const T* values) {
    view.values = values;
    return array.dtype().equal(py::dtype::of<T>());
  };
  if (try_dtype(static_cast<const double*>(array.data())) ||
      try_dtype(static_cast<const float*>(array.data())) ||
      try_dtype(static_cast<const std::int8_t*>(array.data())) ||
      try_dtype(static_cast<const std::uint8_t*>(array.data())))
    return view;
  throw std::invalid_argument("array.dtype must be float64, float32, int8 or uint8; got " +
                              std::string(py::str(array.dtype())));
}

// `columns` must be ascending indices of the columns of `array`.
MatrixView create_subset_view(const py::array& array,
                              const py::array_t<std::int64_t, py::array::c_style>& columns) {
  MatrixView view = create_matrix_view(array);
  view.column_count = columns.size();
  view.column_indices = columns.data();
  return view;
}

// The arrays must be those of a valid matrix in canonical compressed sparse column format.
MatrixView create_sparse_view(const py::array_t<double, py::array::c_style>& values,
                              const py::array_t<std::int32_t, py::array::c_style>& row_indices,
                              const py::array_t<std::int64_t, py::array::c_style>& column_starts,
                              Eigen::Index row_count) {
  return {values.data(),        row_count,         column_starts.size() - 1, 0, 0,
          column_starts.data(), row_indices.data()};
}

SuppliedGram create_supplied_gram(const MatrixView& matrix, Eigen::VectorXd scales,
                                  NeighbourTable neighbours) {
  const Eigen::Index size = scales.size();
  if (matrix.row_count != size || matrix.column_count != size || neighbours.rows() != size ||
      (neighbours.array() >= size).any())
    throw std::invalid_argument("matrix and neighbours must match the length of scales");
  return {matrix, std::move(scales), std::move(neighbours)};
}

}  // namespace

void bind_linalg(py::module_& module) {
  py::classh<CancellationToken>(module, "CancellationToken")
      .def(py::init<>())
      .def("cancel", &CancellationToken::cancel);
  module.attr("SINGULAR_INFLATION") = kSingularInflation;
  module.attr("MIN_RSS") = kMinRss;
  module.attr("VECTORS_PER_PASS") = kVectorsPerPass;
  py::classh<MatrixView>(module, "MatrixView")
      .def(py::init(&create_matrix_view), "array"_a, py::keep_alive<1, 2>())
      .def(py::init(&create_subset_view), "array"_a, py::arg("columns").noconvert(),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def(py::init(&create_sparse_view), py::arg("values").noconvert(),
           py::arg("row_indices").noconvert(), py::arg("column_starts").noconvert(), "row_count"_a,
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>(), py::keep_alive<1, 4>());
  module.def("compute_column_sums", compute_column_sums, "matrix"_a, "origin"_a, "weights"_a,
             "response"_a, WithoutGil());
  module.def("compute_r_factor", compute_r_factor, "block"_a, "cancellation_token"_a = py::none(),
             WithoutGil());
  module.def("is_well_conditioned", is_well_conditioned, "r_factor"_a, WithoutGil());
  py::classh<Reduction>(module, "Reduction")
      .def_readonly("offset", &Reduction::offset)
      .def_readonly("r_factor", &Reduction::r_factor);

  module.def("reduce_rows", reduce_rows, "matrix"_a, "response"_a, "origin"_a, "weights"_a,
             "cancellation_token"_a = py::none(), WithoutGil());

  using Eigen::VectorXd;
  py::classh<Centring>(module, "Centring")
      .def(py::init<VectorXd, VectorXd, VectorXd, VectorXd>(), "origin"_a, "offset"_a,
           "column_scales"_a, "row_scales"_a);
  py::classh<GramScan>(module, "GramScan")
      .def_readonly("neighbours", &GramScan::neighbours)
      .def_readonly("asymmetry", &GramScan::asymmetry);
  py::classh<SuppliedGram>(module, "SuppliedGram")
      .def(py::init(&create_supplied_gram), "matrix"_a, "scales"_a, "neighbours"_a,
           py::keep_alive<1, 2>())
      .def("scan", scan_gram, "probe"_a, "first"_a, "count"_a, WithoutGil());
  py::classh<Design>(module, "Design")
      .def(py::init<SuppliedGram, const VectorXd&, const VectorXd&, bool>(), "gram"_a,
           "squared_norms"_a, "response_products"_a, "store_gram"_a, py::keep_alive<1, 2>(),
           WithoutGil())
      .def(py::init<MatrixView, Centring, VectorXd, const VectorXd&, const VectorXd&, bool>(),
           "matrix"_a, "centring"_a, "response"_a, "squared_norms"_a, "response_products"_a,
           "store_gram"_a, py::keep_alive<1, 2>(), WithoutGil())
      .def("has_gram_row", &Design::has_gram_row, "column"_a)
      .def(
          "fetch_gram_rows",
          [](const Design& self, const std::vector<int>& columns) {
            self.fetch_gram_rows(columns);
          },
          "columns"_a, WithoutGil())
      .def(
          "gather_columns",
          [](const Design& self, const std::vector<int>& columns) {
            Eigen::MatrixXd block(self.get_row_count(), columns.size());
            for (int j = 0; j < block.cols(); ++j) self.read_columns(columns[j], block.col(j));
            return block;
          },
          "columns"_a, WithoutGil())
      .def(
          "multiply",
          [](const Design& self, const VectorBatch& vectors) {
            VectorBatch result(kVectorsPerPass, self.get_column_count());
            self.multiply(vectors, [&](int first, const VectorBatch& products) {
              result.middleCols(first, products.cols()) = products;
            });
            return result;
          },
          "vectors"_a, WithoutGil());

  py::classh<Tableau>(module, "Tableau")
      .def(py::init<const Design&>(), "design"_a, py::keep_alive<1, 2>())
      .def(
          "reset",
          [](Tableau& self, const std::vector<int>& model, double ridge) {
            self.reset(model, ridge);
          },
          "model"_a, "ridge"_a = 0.0, WithoutGil())
      .def("flip", py::overload_cast<int>(&Tableau::flip), "column"_a, WithoutGil())
      .def(
          "is_flip_singular",
          [](const Tableau& self, int column) {
            return self.is_singular(Columns(&column, 1), self.evaluate_flips(column));
          },
          "column"_a)
      .def_property_readonly("model",
                             [](const Tableau& self) { return self.get_model_after_flips({}); })
      .def_property_readonly("ridge", &Tableau::get_ridge)
      .def_property_readonly("rss", &Tableau::get_rss)
      .def_property_readonly("pivots",
                             [](const Tableau& self) { return to_array(self.get_pivots()); })
      .def_property_readonly("responses",
                             [](const Tableau& self) { return to_array(self.get_responses()); });

  module.def(
      "factorize_model",
      [](const Design& design, const std::vector<int>& model) {
        return factorize_model(design, model, {}, 0);
      },
      "design"_a, "model"_a, WithoutGil());
  py::classh<ModelFit>(module, "ModelFit")
      .def(py::init([](const Design& design, const std::vector<int>& model, double ridge) {
             return fit_by_qr(design, model, ridge);
           }),
           "design"_a, "model"_a, "ridge"_a = 0.0, WithoutGil())
      .def_readonly("rss", &ModelFit::rss)
      .def_property_readonly("coefficients", make_array_getter(&ModelFit::coefficients))
      .def_property_readonly("inverse_diagonal", [](const ModelFit& self) {
        std::vector<double> diagonal;
        for (int i = 0; i < self.size(); ++i) diagonal.push_back(self.inverse[i][i]);
        return to_array(diagonal);
      });
}

}  // namespace bmakit
