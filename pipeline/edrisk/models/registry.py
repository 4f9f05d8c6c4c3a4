"""Every model by name. Classes are imported on use, so that reading the settings loads no modelling library."""

MODELS = {
    "lr": "edrisk.models.linear:Logistic",
    "gbm": "edrisk.models.trees:GradientBoosting",
    "rf": "edrisk.models.trees:RandomForest",
    "fuzzy_xgb_rf": "edrisk.models.fuzzy_stack:FuzzyStack",
    "trend_xgb": "edrisk.models.trend:TrendBoosting",
    "blend": "edrisk.models.blend:Blend",
}
# The best under cross-validation on public data. Another model must beat it clearly on a site's own.
USUAL_CHAMPION = "blend"
