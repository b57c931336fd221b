"""The links: how the linear predictor η determines the rate, and the loss of one row."""
