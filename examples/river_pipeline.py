"""kforward inside river's pipelines and evaluation, on data that ships with river."""

from river import datasets, evaluate, linear_model, metrics, preprocessing

import kforward as kf

regressors = {
    "river LinearRegression": preprocessing.StandardScaler()
    | linear_model.LinearRegression(intercept_lr=0.1),
    "river BayesianLinearRegression": linear_model.BayesianLinearRegression(),
    "kforward": kf.river.Regressor(),
    "kforward, forgetting": kf.river.Regressor(kf.ForwardRegressor(forgetting_factor="auto")),
}
for name, model in regressors.items():
    score = evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE())
    print(f"TrumpApproval, {name}: {score}")

# The encoder makes a new feature whenever it meets a new value.
classifier = preprocessing.OneHotEncoder() | kf.river.Classifier()
score = evaluate.progressive_val_score(datasets.Phishing(), classifier, metrics.Accuracy())
print(f"Phishing, kforward on {len(classifier[-1].features_)} one-hot features: {score}")
