"""Gradient boosting beside LightGBM, XGBoost and scikit-learn."""
