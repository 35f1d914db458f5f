#include "kforward/rolling/live.hpp"

#include "kforward/stats/intervals.hpp"

namespace kforward::rolling {

Settings read_settings(const Options& options) {
  Settings settings;
  settings.rows = options.whole_or("window", 0);
  settings.span = options.number_or("span", 0);
  settings.half_life = options.number_or("half_life", 0);
  settings.ages_by_time = options.number_or("ages_by_time", 0) != 0;
  settings.min_rows = options.number("min_rows");
  settings.alpha = options.number("alpha");
  settings.intercept = options.flag("fit_intercept");
  if (options.is("covariance", "white")) settings.covariance = Covariance::kWhite;
  if (options.is("covariance", "newey-west")) settings.covariance = Covariance::kNeweyWest;
  settings.lags = options.whole_or("lags", -1);
  require(settings.rows >= 0 && settings.span >= 0 && settings.half_life >= 0,
          "The window is unusable.");
  return settings;
}

Live::Live(const Options& options, Selection indicators)
    : features_(options.whole("n_features")),
      targets_(options.whole("n_outputs")),
      latest_(features_, targets_, options.flag("fit_intercept"), std::move(indicators)) {
  const Settings& settings = series_.settings = read_settings(options);
  require(settings.span == 0 && !settings.ages_by_time, "A live window is one of rows.");
  require(settings.bounded() || settings.covariance == Covariance::kClassical,
          "Robust errors need the window's rows.");
}

void Live::restart() {
  seen_ = series_.origin = 0;
  rows_.clear();
  latest_ = latest_.widened(0, 0);
}

void Live::add_features(Index count, Team&) {
  const Index chunks = series_.settings.bounded() ? 0 : series_.origin / kChunk;
  std::vector<double> rows;
  for (auto row = rows_.begin(); row != rows_.end(); row += stride()) {
    rows.insert(rows.end(), row, row + stride());
    rows.insert(rows.end() - targets() - 1, static_cast<std::size_t>(count), 0.0);
  }
  latest_ = latest_.widened(count, chunks);
  rows_ = std::move(rows);
  features_ += count;
  series_.columns.clear();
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
  if (!series_.columns.empty() && series_.columns[0].data == column(0).data) return series_;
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
  if (!series_.settings.bounded()) latest_.pass(series(), first / kChunk);
  rows_.erase(rows_.begin(), rows_.begin() + idle * stride());
  series_.origin = first;
}

void Live::learn(const Stream& stream, const Outputs& outputs, const Call& call) {
  const Index step = rows_per_poll();
  for (Index first = 0; first < stream.rows.rows(); first += step) {
    if (first > 0) call.team.poll();
    const Index count = std::min(step, stream.rows.rows() - first);
    const auto x = stream.rows.view(first, count, x_), y = stream.targets.view(first, count, y_);
    for (Index i = 0, row = first; i < count; ++i, ++row) {
      if (outputs.values) predict_row(x.row(i).data(), outputs.values + row * targets());
      append(x.row(i).data(), y.row(i).data(), stream.weights ? stream.weights[row] : 1);
    }
  }
}

void Live::predict_row(const double* x, double* values, double* deviations, bool noisy) const {
  if (seen_ == 0) {
    std::fill_n(values, targets(), kNotANumber);
    if (deviations) std::fill_n(deviations, targets(), kNotANumber);
    return;
  }
  const LatestWindow::Spread spread = latest_.predict(series(), seen_, x, values, deviations);
  if (!deviations) return;
  // Weights have no unit, so a new observation counts as one of the mean weight.
  const double weight = spread.mean_weight > 0 ? spread.mean_weight : mean_weight_kept();
  for (Index t = 0; t < targets(); ++t) {
    const double noise = deviations[t] == 0 ? deviation_of_constant(values[t], spread.rows)
                                            : deviations[t] / std::sqrt(weight);
    deviations[t] = noise * std::sqrt(noisy + weight * spread.leverage);
  }
}

double Live::mean_weight_kept() const {
  double sum = 0, count = 0;
  for (Index at = std::max(first_needed(), seen_ - kChunk); at < seen_; ++at) {
    const double weight = series().weights[series_.row(at)];
    sum += weight, count += weight > 0;
  }
  return count > 0 ? sum / count : 1;
}

void Live::predict(const Rows& rows, const Query& query, const Outputs& outputs,
                   const Call& call) const {
  const Index step = rows_per_poll();
  for (Index row = 0; outputs.values && row < rows.rows(); ++row) {
    if (row % step == step - 1) call.team.poll();
    predict_row(rows.view(row, 1, x_).data(), outputs.values + row * targets(),
                outputs.deviations ? outputs.deviations + row * targets() : nullptr, query.noisy);
  }
}

Description Live::describe(const std::string& what, const Call&) const {
  const bool with_errors = what == "errors";
  require(with_errors || what == "coefficients", "This model has no such description.");
  const Record layout(features(), series_.settings, with_errors);
  Matrix records = Matrix::Constant(targets(), layout.size, kNotANumber);
  for (Index target = 0; target < targets(); ++target)
    records(target, Record::kStatus) = kTooFewRows;
  if (seen_ > 0) latest_.describe(series(), seen_, with_errors, records.data());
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
    const kernels::BlockOut factor = latest_.beginning(first / kChunk);
    VectorMap earlier(factor.data, factor.rows);
    archive.field("earlier", earlier);
    archive.require(Archive::is_count(earlier[0], first), "earlier", "is out of range");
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
