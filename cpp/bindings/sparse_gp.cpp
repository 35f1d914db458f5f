#include "bindings/learner.hpp"
#include "kforward/base/linalg.hpp"
#include "kforward/gp/regressor.hpp"

namespace kforward::bindings {
namespace sparse_gp {
namespace {

// The single operations of a step, which the tests compare with dense formulas.

using Parts = std::tuple<Matrix, Matrix, RowVector, double, RowVector>;

gp::Parameters as_parameters(const Parts& parts) {
  const auto& [points, log_widths, log_lengths, log_signal, log_noises] = parts;
  require(points.size() > 0 && log_noises.size() > 0 && log_lengths.size() == points.cols() &&
              log_widths.rows() == points.rows() &&
              (log_widths.cols() == 0 || log_widths.cols() == points.cols()),
          "The parameters do not fit together.");
  return {points, log_widths, log_lengths, log_signal, log_noises};
}

gp::Batch as_batch(const gp::Process& process, Matrix x, Matrix y, Vector weights) {
  require(x.cols() == process.basis.parameters().points.cols() && y.rows() == x.rows() &&
              y.cols() == process.evidence.cross.cols() && weights.size() == x.rows(),
          "The batch does not fit the process.");
  return {std::move(x), std::move(y), std::move(weights)};
}

void bind_process(py::module_& module) {
  py::class_<gp::Process>(module, "GpProcess", py::module_local())
      .def(py::init([](const Parts& parts, double jitter) {
        Team team;
        std::optional<gp::Basis> basis = gp::Basis::make(as_parameters(parts), jitter, team);
        if (!basis) throw NumericalError("The kernel matrix cannot be factored.");
        return gp::Process(std::move(*basis));
      }))
      .def("blend",
           [](gp::Process& self, Matrix x, Matrix y, Vector weights, double keep, double gain) {
             Team team;
             const gp::Features features(self.basis, as_batch(self, x, y, weights), team);
             self.evidence.blend(keep, gain, features.evidence);
           })
      .def("gradient",
           [](gp::Process& self, Matrix x, Matrix y, Vector weights, double repeats) {
             Team team;
             const gp::Batch batch = as_batch(self, x, y, weights);
             const std::vector<bool> all(static_cast<std::size_t>(y.cols()), true);
             const gp::Parameters slopes =
                 self.gradient(batch, gp::Features(self.basis, batch, team), repeats, 1, all, team);
             return Parts(slopes.points, slopes.log_widths, slopes.log_lengths, slopes.log_signal,
                          slopes.log_noises);
           })
      .def("move",
           [](gp::Process& self, const Parts& parts, const gp::Origins& origins) {
             const gp::Parameters to = as_parameters(parts);
             const gp::Parameters& from = self.basis.parameters();
             require(to.points.cols() == from.points.cols() &&
                         to.multiscale() == from.multiscale() &&
                         to.log_noises.size() == from.log_noises.size() &&
                         static_cast<Index>(origins.size()) == to.points.rows() &&
                         *std::max_element(origins.begin(), origins.end()) < self.basis.size(),
                     "The new basis does not fit the old one.");
             Team team;
             return self.move(to, origins, team);
           })
      .def("predict", [](gp::Process& self, const Matrix& x) {
        require(x.cols() == self.basis.parameters().points.cols(), "The rows are the wrong width.");
        Team team;
        const gp::Posterior posterior(self.basis, self.evidence, 1, team);
        const Matrix covariances = self.basis.covariances(x, team);
        return std::make_pair(product(covariances, posterior.coefficients(), Form::kPlain, team),
                              posterior.variances(self.basis, covariances, team));
      });
}

}  // namespace
}  // namespace sparse_gp

void bind_sparse_gp(py::module_& module) {
  sparse_gp::bind_process(module);
  bind_learner<gp::Regressor>(module, "SparseGp")
      .def("bound", [](Handle<gp::Regressor>& self, py::handle x, py::handle y,
                       std::optional<Doubles> weights) {
        const Labelled data(self.idle(), x, y, std::move(weights));
        return self.run([&](const Call& call) { return self.learner.bound(data.stream, call); });
      });
}

}  // namespace kforward::bindings
