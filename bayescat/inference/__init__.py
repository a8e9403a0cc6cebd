"""From a model and trials to estimates: maximum likelihood, MAP and the posterior."""
