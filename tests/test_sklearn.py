import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import close, dataset

import leastwise as lw
from leastwise.sklearn import Classifier, Regressor, RegressorCV

DATA = pd.read_csv(dataset("diabetes"))
X, y = DATA.drop(columns="progression"), DATA.progression


@parametrize_with_checks(
    [
        Regressor(),
        Regressor(0.1),
        RegressorCV(),
        RegressorCV(0.0, cv=3),
        Classifier(),
        Classifier("indicator", alpha=0.01),
    ]
)
def test_the_estimator_checks(estimator, check):
    check(estimator)


def test_weights_and_feature_names():
    ours, peer = (model.fit(X, y, sample_weight=X.age) for model in (Regressor(), LinearRegression()))
    close([ours.intercept_, *ours.coef_], [peer.intercept_, *peer.coef_])
    assert ours.fit_.terms == ["Intercept", *X.columns] and ours.fit_.check().collinearity.verdict == "fail"


def test_a_grid_search_over_a_pipeline_agrees_with_the_path():
    alphas, data = [10, 1, 0.1], X[:440]
    grid = GridSearchCV(
        make_pipeline(StandardScaler(), Regressor()),
        {"regressor__alpha": alphas},
        cv=KFold(5),
        scoring="neg_mean_squared_error",
    )
    own = RegressorCV(alphas=alphas, cv=KFold(5)).fit(data, y[:440])
    close(own.path_.cv_mean, -grid.fit(data, y[:440]).cv_results_["mean_test_score"], 1e-7)
    assert isinstance(own.fit_, lw.Fit) and own.alpha_ == grid.best_params_["regressor__alpha"]
    assert np.allclose(own.predict(X), grid.predict(X))
