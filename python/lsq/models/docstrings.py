"""The descriptions of the options that ridge and the lasso share."""

SHRINKAGE = """
lam : float
    The penalty's weight λ, which is 0 or more. It is required.
lams : sequence of float, optional
    The values of λ, in any order. The default is a grid that falls evenly in log λ.
n_lams : int
    The length of the automatic grid.
min_ratio : float, optional
    The automatic grid's smallest λ over its largest. By default, ridge runs from 0.01 degrees of
    freedom to nearly least squares, and the lasso to 0.01 λmax, or 1e-4 λmax if n > p.
max_nonzero : int, optional
    Stop before the first λ that selects more penalised columns than this.
l1_ratio : float
    The share of the penalty that is on the absolute values: 1 is the lasso, and less is the
    elastic net.
positive : bool
    Keep every coefficient of X at 0 or more. The intercept and the covariates may take either
    sign, and no `penalty_factor` may be 0.
tol : float
    The largest duality gap allowed, over the null model's criterion. It is at least 1e-14.
penalty_factor : vector or dict, optional
    Each column's multiple fⱼ of the penalty, in order or by name, and 1 by default. A factor of 0
    leaves a column unpenalised, and infinity leaves it out.
convention : {"rss", "glmnet", "sklearn"}
    The scale of λ: that of lsq's own criterion, of glmnet's `lambda`, or of scikit-learn's
    `alpha`. For scikit-learn's fit, also pass `standardize=False`.
family : {"gaussian", "binomial", "poisson"}, optional
    With "binomial" or "poisson", the deviance of logistic or Poisson regression takes the place
    of RSS. On genotypes, "gaussian" says that a trait with the values 0, 1 and 2 is a quantity.
groups : vector or str, optional
    A label for each row, or the name of their column. Rows that share one are held out together.
    Give it whenever rows are related, as family members or repeated measures are.
seed : int
    The seed of the random splits.
"""
