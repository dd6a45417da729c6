"""The scikit-learn faces of the models, and their intake of tables."""
