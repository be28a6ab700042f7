import mpmath
import numpy as np
import pytest
from scipy import stats

from lsq.results.inference.distributions import t_neg_log10_p, t_p_value
from support import each_close


@pytest.mark.parametrize("df", [0.3, 1, 2, 3.7, 7, 10, 59, 61, 500.5, 1e4, 1e6])
def test_t_tails_against_mpmath(df):
    t = np.array([1e-9, 0.1, 0.99, 1.01, 2, 2.64, 2.65, 4, 9, 37, 300, 1e20, 1e200])
    with mpmath.workdps(40):
        a = mpmath.mpf(df) / 2
        tails = []
        for value in t:
            z = df / mpmath.mpf(value) ** 2
            if value < 5:
                tails.append(1 - mpmath.betainc(0.5, a, 0, 1 / (1 + z), regularized=True))
            else:
                size = (z / (1 + z)) ** a * mpmath.sqrt(1 + z) / (a * mpmath.beta(a, 0.5))
                integral = mpmath.quad(
                    lambda u, z=z: mpmath.exp(-u) / mpmath.sqrt(1 - z * mpmath.expm1(-u / a)),
                    [0, 1, 10, 100],
                )
                tails.append(size * integral)
        logs = np.array([-mpmath.log10(tail) for tail in tails], float)
    p, expected = t_p_value(-t, df), np.array(tails, float)
    each_close(p[logs < 280], expected[logs < 280], 3e-13)
    each_close(t_neg_log10_p(t, df, p)[1:], logs[1:], 1e-13)


def test_t_tails_at_the_edges():
    t = np.linspace(0, 30, 3001)
    each_close(t_p_value(t, np.inf), 2 * stats.norm.sf(t), 1e-12)
    each_close(t_p_value([0, np.inf, np.nan, 1, 1], [3, 3, 3, 0, np.nan]), [1, 0, *[np.nan] * 3])
    each_close(t_p_value(t[:3], [[4], [9]]), 2 * stats.t.sf(t[:3], [[4], [9]]))
