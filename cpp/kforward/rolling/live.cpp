#include "kforward/rolling/live.hpp"

#include "kforward/rolling/sandwich.hpp"
#include "kforward/rolling/tree.hpp"

namespace kforward::rolling {

struct Live::Latest {
  explicit Latest(const Shape& own) : shape(own), tree(own), solver(own), solution(own) {}

  Index rows_per_poll() const { return 1 + 100000 / (shape.width * shape.width); }

  Shape shape;
  Tree<double> tree;
  Solver<double> solver;
  Solution<double> solution;
  Matrix records;
  Index planted = -1;  // The first position of the tree's chunk.
  Index solved = -1;   // The rows seen at the time of the solution.
  bool has_errors = false;
};

Live::Live(const Options& options)
    : features_(options.whole("n_features")),
      targets_(options.whole("n_outputs")),
      latest_(std::make_unique<Latest>(Shape(features_, targets_, options.flag("fit_intercept")))) {
  const Settings& settings = series_.settings = Settings(options);
  require(settings.span == 0 && !settings.ages_by_time, "A live window is one of rows.");
  require(settings.bounded() || settings.covariance == Covariance::kClassical,
          "Robust errors need the window's rows.");
}

Live::Live(const Live& other) { *this = other; }

Live& Live::operator=(const Live& other) {
  latest_ = std::make_unique<Latest>(*other.latest_);
  features_ = other.features_;
  targets_ = other.targets_;
  seen_ = other.seen_;
  rows_ = other.rows_;
  series_ = other.series_;
  return *this;
}

Live::~Live() = default;

void Live::restart() {
  seen_ = series_.origin = 0;
  rows_.clear();
  *latest_ = Latest(latest_->shape);
}

Index Live::first_needed() const {
  const Index window = series_.settings.rows;
  return std::max<Index>(0, window > 0 ? seen_ - window : (seen_ - 1) / kChunk * kChunk);
}

// The rows may have moved since the last call, and a copy has its own.
const Series& Live::series() const {
  const auto column = [&](Index j) {
    return Column{reinterpret_cast<const char*>(rows_.data() + j),
                  stride() * Index{sizeof(double)}};
  };
  series_.columns.clear();
  for (Index j = 0; j + 1 < stride(); ++j) series_.columns.push_back(column(j));
  series_.weights = column(stride() - 1);
  return series_;
}

void Live::append(const double* x, const double* y, double weight) {
  const std::size_t size = rows_.size();
  rows_.resize(size + static_cast<std::size_t>(stride()));
  *std::copy_n(y, targets(), std::copy_n(x, features(), rows_.data() + size)) = weight;
  ++seen_;
  const Index first = first_needed(), idle = first - series_.origin;
  if (idle < std::max(kChunk, series_.settings.rows / 4)) return;
  if (!series_.settings.bounded()) latest_->tree.pass(series(), first / kChunk);
  rows_.erase(rows_.begin(), rows_.begin() + idle * stride());
  series_.origin = first;
}

void Live::learn(const Stream& stream, const Outputs& outputs, const Call& call) {
  const Index step = latest_->rows_per_poll();
  for (Index first = 0; first < stream.rows.rows(); first += step) {
    if (first > 0) call.team.poll();
    const Index count = std::min(step, stream.rows.rows() - first);
    const auto x = stream.rows.view(first, count, x_), y = stream.targets.view(first, count, y_);
    for (Index i = 0, row = first; i < count; ++i, ++row) {
      if (outputs.values) predict_row(x.row(i).data(), outputs.values + row * targets(), nullptr);
      append(x.row(i).data(), y.row(i).data(), stream.weights ? stream.weights[row] : 1);
    }
  }
}

const double* Live::solve(bool with_errors) const {
  const Index leaf = (seen_ - 1) % kChunk, first = seen_ - 1 - leaf;
  if (latest_->solved != seen_) series();
  if (latest_->planted != first) latest_->tree.plant(series_, {Chunk{{0, kEndless}, first}});
  latest_->planted = first;
  const double* factor = latest_->tree.factor(series_, leaf);
  latest_->solution.anchor = factor + Shape::kAnchor;
  if (latest_->solved == seen_ && latest_->has_errors == with_errors) return factor;
  const Record layout(features(), series_.settings, with_errors);
  latest_->records.setZero(targets(), layout.size);
  latest_->solver.solve(factor, series_.settings.alpha, with_errors, latest_->solution);
  report(latest_->shape, series_.settings, layout, latest_->solution, latest_->records.data());
  latest_->solved = seen_;
  latest_->has_errors = with_errors;
  return factor;
}

void Live::predict_row(const double* x, double* values, double* deviations) const {
  if (seen_ == 0) {
    std::fill_n(values, targets(), kNotANumber);
    if (deviations) std::fill_n(deviations, targets(), kNotANumber);
    return;
  }
  const double* factor = solve(deviations != nullptr);
  const Solution<double>& solution = latest_->solution;
  const auto feature = [x](Index j) { return x[j]; };
  for (Index target = 0; target < targets(); ++target) {
    values[target] = rolling::forecast(latest_->shape, solution, target, feature);
  }
  if (!deviations) return;
  const double mean_decay =
      series_.settings.half_life > 0 ? solution.squared_mass / solution.mass : 1;
  const double inflation = std::sqrt(1 + mean_decay * latest_->solver.leverage(factor, feature));
  const Index sigma = Record(features(), series_.settings, true).sigma;
  for (Index target = 0; target < targets(); ++target) {
    deviations[target] = latest_->records(target, sigma) * inflation;
  }
}

void Live::predict(const Rows& rows, const Query&, const Outputs& outputs, const Call& call) const {
  const Index step = latest_->rows_per_poll();
  for (Index row = 0; outputs.values && row < rows.rows(); ++row) {
    if (row % step == step - 1) call.team.poll();
    predict_row(rows.view(row, 1, x_).data(), outputs.values + row * targets(),
                outputs.deviations ? outputs.deviations + row * targets() : nullptr);
  }
}

Description Live::describe(const std::string& what, const Call&) const {
  const bool with_errors = what == "errors";
  require(with_errors || what == "coefficients", "This model has no such description.");
  const Record layout(features(), series_.settings, with_errors);
  if (seen_ == 0) {
    Matrix nothing = Matrix::Constant(targets(), layout.size, kNotANumber);
    nothing.col(Record::kTally).setConstant(double{kTooFewRows});
    return {nothing};
  }
  const double* factor = solve(with_errors);
  Matrix records = latest_->records;
  if (!with_errors || series_.settings.covariance == Covariance::kClassical) return {records};
  Sandwich sandwich(latest_->shape);
  for (Index target = 0; target < targets(); ++target) {
    sandwich.correct(series(), latest_->tree.range(0), factor, latest_->solution, 0, target, layout,
                     records.row(target).data());
  }
  return {records};
}

void Live::archive(Archive archive) {
  Index chunk = kChunk;
  archive.count("chunk", chunk);
  archive.require(chunk == kChunk, "chunk", "is out of range");
  archive.count("seen", seen_, kEndless / 2);
  const Index first = first_needed();
  Matrix rows(0, stride());
  if (!archive.loading()) {
    rows = MatrixMap(rows_.data() + (first - series_.origin) * stride(), seen_ - first, stride());
  }
  archive.rows("rows", rows);
  if (!series_.settings.bounded()) {
    VectorMap earlier = latest_->tree.beginning(first / kChunk);
    archive.field("earlier", earlier);
    archive.require(Archive::is_count(earlier[Shape::kCount], first), "earlier", "is out of range");
  }
  if (!archive.loading()) return;
  archive.require(rows.rows() == seen_ - first, "rows", "has the wrong shape");
  archive.require(
      (rows.array().abs() <= kLargestValue).all() && (rows.col(stride() - 1).array() >= 0).all(),
      "rows", "is out of range");
  rows_.assign(rows.data(), rows.data() + rows.size());
  series_.origin = first;
}

}  // namespace kforward::rolling
