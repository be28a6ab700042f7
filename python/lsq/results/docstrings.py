"""The descriptions of the attributes and the arguments that results share."""

RESULT = """
params : ndarray
    The estimates, in the order of `param_names`: the intercept, if there is one, and then `coef`.
rank : int
    The number of parameters that were estimated, which leaves out the aliased ones.
df_resid : int
    The residual degrees of freedom, n − `rank`.
df : ndarray
    The degrees of freedom of each parameter's t test.
sigma2 : float
    The residual variance σ².
reml : bool
    Whether the variances are REML estimates, as opposed to maximum-likelihood ones.
loglik : float
    The maximised log-likelihood, which is the restricted one if `reml`.
singular : bool
    Whether a variance is 0, or a correlation ±1. Such a fit is valid, at the boundary.
lam : float
    The penalty's weight λ.
lams : ndarray
    The values of λ, in the order given.
stop_reason : str or None
    Why the path has fewer λ than were asked for.
edf : float
    The effective degrees of freedom: the trace of the hat matrix.
rss : float
    The weighted residual sum of squares, without the penalty.
new : matrix, frame or Genotypes
    The new rows, in the form that the fit was given. Named columns are matched by name.
covariates : matrix or frame, optional
    Those of the new rows, if the fit had covariates that were not columns of its data.
offset : float or vector, optional
    That of the new rows, if the fit's was an array. One that the formula names is read from `new`.
scale : {"response", "link"}
    The mean itself, or the linear predictor: the log odds, or the log of an expected count.
kind : {"prediction", "confidence"}
    An interval for a new observation, or for its mean.
weights : float or vector, optional
    Those of the new rows, whose variance is σ²/weight. A weighted fit needs them for a
    prediction interval.
random : bool
    Whether to add the random effects. False gives the population values Xβ̂.
allow_new_groups : bool
    Give a group that the fit has not seen the effect 0. Otherwise it is an error.
level : float
    The coverage, between 0 and 1.
c : vector or dict
    A weight for each of `params`, or `{name: weight}`.
C : matrix or list
    A row over `params` for each hypothesis, or a list of names or of `{name: weight}`.
d : float or vector
    The right side of Cβ = d: one number, or one for each row.
names : str or list of str, optional
    The parameters. The default is all of them.
groups : vector or str, optional
    The clusters: a label for each row, or the name of a column of the formula's data.
ax : matplotlib.axes.Axes, optional
    Where to draw. The default is a new figure.
"""

SANDWICH = """
kind : {"HC0", "HC1", "HC2", "HC3", "cluster"}
    The sandwich: one of MacKinnon and White's, or with `groups` the cluster-robust one.
"""

POSTERIOR = """
sigma2 : float, optional
    The known σ², which makes the posterior normal. By default it is integrated out, giving a t.
"""

TRUTH = """
params : vector or dict
    The true value of every parameter, in order or by name.
sigma2 : float
    The true σ².
"""
