#include "kforward/network/model.hpp"

#include "bindings/learner.hpp"
#include "kforward/features/layer_maker.hpp"
#include "kforward/stats/scaling.hpp"

namespace kforward::bindings {
namespace {

Matrix dense(py::handle object) {
  const Rows rows = as_rows(object);
  Matrix values(rows.rows(), rows.cols());
  rows.read(0, values);
  return values;
}

HeadSettings read_head(const Options& options) {
  using K = KSettings::Rule;
  HeadSettings head;
  // A network says where alpha="auto" starts. A linear model takes that from its columns.
  using Alpha = AlphaSettings::Rule;
  const bool starts = options.holds<double>("first_alpha");
  head.alpha = {starts ? Alpha::kEvidence : Alpha::kSized, options.number_or("first_alpha", 1)};
  if (!options.is("alpha", "auto")) head.alpha = {Alpha::kFixed, options.number("alpha")};
  head.k = {
      options.choice<K>(
          "k", {{"auto", K::kAutomatic}, {"bayes", K::kBayes}, {"bayes-shared", K::kSharedBayes}},
          K::kFixed),
      options.number_or("k", 0), options.number("bayes_scale"), options.number("bayes_jitter")};
  head.forgetting.reset();
  if (!options.is("forgetting_factor", "auto"))
    head.forgetting = options.number("forgetting_factor");
  head.intercept = options.flag("fit_intercept");
  head.solver = options.choice<SolverKind>(
      "solver", {{"sqrt", SolverKind::kSquareRoot}, {"woodbury", SolverKind::kWoodbury}},
      head.solver);
  return head;
}

// A linear model has none of these options.
FeatureSettings read_features(const Options& options) {
  using Nodes = FeatureSettings::Nodes;
  using Arithmetic = FeatureSettings::Arithmetic;
  FeatureSettings map;
  map.nodes = options.choice<Nodes>(
      "nodes", {{"random", Nodes::kRandom}, {"relevant", Nodes::kLearned}}, map.nodes);
  map.activation = options.choice<Activation>("activation",
                                              {{"relu", Activation::kRelu},
                                               {"tanh", Activation::kTanh},
                                               {"sigmoid", Activation::kSigmoid},
                                               {"selu", Activation::kSelu},
                                               {"cosine", Activation::kCosine},
                                               {"square", Activation::kSquare}},
                                              map.activation);
  map.arithmetic = options.choice<Arithmetic>("precision",
                                              {{"double", Arithmetic::kDouble},
                                               {"single", Arithmetic::kSingle},
                                               {"int8", Arithmetic::kBytes}},
                                              map.arithmetic);
  map.estimates_scale = options.is("input_scale", "auto");
  map.warmup = options.whole_or("n_warmup", map.warmup);
  map.seed = options.whole_or("seed", 0);
  map.layers = options.whole_or("n_layers", 1);
  map.layer_nodes = options.is("n_nodes", "auto") ? 0 : options.whole_or("n_nodes", 0);
  // Python has made the random layers and the scale from these.
  for (const char* name : {"weight_scale", "input_scale", "random_state"}) {
    options.ignore(name);
  }
  return map;
}

// Read the arrays first: any option that is left after this is an error.
ModelSettings read_settings(const Options& options) {
  ModelSettings settings;
  settings.inputs = options.whole("n_features");
  settings.targets = options.whole("n_outputs");
  settings.batch_size = options.whole_or("batch_size", 0);
  settings.classifier = options.flag("classifier");
  settings.features = read_features(options);
  settings.head = read_head(options);
  settings.features.expects_drift = settings.head.forgetting != 1.0;
  settings.link.softmax =
      options.choice<bool>("probability", {{"calibrated", false}, {"softmax", true}}, false);
  settings.link.cosine =
      options.choice<bool>("decoder", {{"largest", false}, {"cosine", true}}, false);
  settings.link.tags = options.number_or("tags", 0) != 0;
  settings.exported = options.number_or("exported", 0) != 0;
  if (settings.exported) {
    settings.head.k = {};
    settings.head.forgetting = 1;
    settings.head.solver = SolverKind::kSquareRoot;
  }
  settings.link.rebalances = options.number_or("rebalance", 0) != 0;
  if (options.number_or("embeddings", 0) != 0) settings.use_embeddings();
  options.ignore("robust");  // Online applies it.
  options.require_all_read();
  return settings;
}

ModelArrays read_arrays(Options& options) {
  const auto row = [&](const char* name) -> RowVector {
    const Matrix values = options.take<Matrix>(name);
    return RowVector::Map(values.data(), values.size());
  };
  return {{options.take<std::vector<Matrix>>("layers"), row("centre"), row("scale")},
          options.take<Matrix>("prior")};
}

Online make_model(Options options) {
  ModelArrays arrays = read_arrays(options);
  const ModelSettings settings = read_settings(options);
  return {std::make_unique<Model>(settings, std::move(arrays)),
          options.number_or("robust", 0) != 0 && !settings.exported};
}

}  // namespace

void bind_model(py::module_& module) {
  module.def("ridge_states", [](double forgetting, Index features) {
    return variants_for(forgetting > 0 ? std::optional(forgetting) : std::nullopt, features).size();
  });
  module.attr("MOST_AUTOMATIC_NODES") = kMostAutomaticNodes;
  module.attr("WARMUPS_IN_SAMPLE") = kWarmupsInSample;
  module.def("sample_places", sample_places);
  module.def("without_outliers", [](py::handle x) { return without_outliers(dense(x)); });
  module.def("estimate_scale", [](py::handle x) {
    const Scaling scale = Scaling::estimate(dense(x), nullptr);
    return std::make_pair(scale.centre, scale.scale);
  });

  using Self = HandleOf<Model>;
  bind_learner<Model>(module, "Model", make_model)
      .def("configure",
           [](Self& self, const py::dict& values) {
             const ModelSettings settings = read_settings(as_options(values));
             self.run([&](const Call& call) { self.own().configure(settings, call); });
           })
      .def("merge",
           [](Self& self, Self& other) {
             const Claim claim(other.busy);
             self.run([&](const Call& call) { self.own().merge(other.own(), call.team); });
           })
      .def("fitted_nodes",
           [](Self& self) {
             Archive::Fields fields;
             self.run([&](const Call&) {
               self.own().archive_nodes(Archive(fields, Archive::Mode::kSave));
             });
             return fields;
           })
      .def("take_nodes",
           [](Self& self, Archive::Fields fields) {
             self.run([&](const Call&) {
               self.own().archive_nodes(Archive(fields, Archive::Mode::kLoad));
             });
           })
      .def("unlearn",
           [](Self& self, py::handle x, py::handle y, std::optional<Doubles> weights) {
             const Labelled data(self.idle(), x, y, std::move(weights));
             return self.run(
                 [&](const Call& call) { return self.own().unlearn(data.stream, call); });
           })
      .def("relabels_in_place",
           [](Self& self, py::handle x, py::handle y) {
             const Labelled data(self.idle(), x, y, {});
             return self.own().relabels_in_place(data.stream);
           })
      .def("relabel",
           [](Self& self, py::handle x, py::handle old, std::optional<Doubles> old_weights,
              py::handle y, std::optional<Doubles> weights) {
             const Labelled before(self.idle(), x, old, std::move(old_weights)),
                 after(self.idle(), x, y, std::move(weights));
             return self.run([&](const Call& call) {
               return self.own().relabel(before.stream, after.stream, call);
             });
           })
      .def("keep_classes",
           [](Self& self, const Selection& kept) {
             self.run([&](const Call& call) { self.own().keep_classes(kept, call); });
           })
      .def("join_classes",
           [](Self& self, const Selection& into) {
             self.run([&](const Call& call) { self.own().join_classes(into, call); });
           })
      .def("boost_classes",
           [](Self& self, const std::vector<double>& boosts) {
             self.idle();
             self.own().boost_classes(
                 RowVector::Map(boosts.data(), static_cast<Index>(boosts.size())));
           })
      .def("familiarity",
           [](Self& self, py::handle x) {
             const Rows rows = as_rows(x, self.idle().features());
             return self.run([&](const Call& call) {
               return RowVector(self.own().pipeline().familiarity(rows, call.team).transpose());
             });
           })
      .def("exported_state",
           [](Self& self) {
             Archive::Fields fields;
             self.run([&](const Call& call) {
               const Archive archive(fields, Archive::Mode::kSave);
               self.own().archive_exported(archive, call.team);
               bool any = false;  // It waits for no label.
               archive.section("pending").flag("any", any);
             });
             return fields;
           })
      .def("learning_rate",
           [](Self& self, Index head, py::handle lookahead) {
             const std::optional<Rows> batch = optional_rows(lookahead, self.idle().features());
             return self.run([&](const Call& call) {
               return self.own().learning_rate(head, batch ? &*batch : nullptr, call.team);
             });
           })
      .def("select_features",
           [](Self& self, const Selection& places) {
             self.run([&](const Call& call) { self.own().select_features(places, call.team); });
           })
      .def("select_targets",
           [](Self& self, const Selection& selection) {
             self.run([&](const Call&) { self.learner.select_targets(selection); });
           })
      .def("warming_up", [](Self& self) { return self.idle_own().warming_up(); });
}

}  // namespace kforward::bindings
