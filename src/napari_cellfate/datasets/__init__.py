"""The shipped sample and downloadable public data sets."""
