"""The package itself: which names are whose, and what goes in and comes out."""

import pickle

import numpy as np
import pytest
import scipy.stats
from support.compare import counting

import pyweb_tensor as pw
import pyweb_tensor.numpy as pnp
from pyweb_tensor import scipy as ours


def test_a_function_that_is_not_here_runs_in_scipy_and_counts():
    from pyweb_tensor.scipy.stats import rankdata

    x = np.array([3, 1, 2, 2], np.float32)
    with pytest.warns(match="scipy.stats.rankdata"), counting() as change:
        ranks = rankdata(pw.tensor(x))
    assert change.host_fallbacks == 1
    assert type(ranks) is pw.Tensor
    np.testing.assert_array_equal(ranks.numpy(), scipy.stats.rankdata(x), strict=True)
    assert type(rankdata(x)) is pnp.ndarray
    assert pickle.loads(pickle.dumps(rankdata)) is rankdata


@pytest.mark.filterwarnings("ignore:scipy.stats.linregress")
def test_a_result_object_keeps_all_its_fields():
    x, y = np.float32([[1, 2, 3, 4], [2, 3, 5, 4]])
    found = ours.stats.linregress(pw.tensor(x), pw.tensor(y))
    assert found.intercept_stderr == scipy.stats.linregress(x, y).intercept_stderr


def test_classes_and_constants_are_scipys_own():
    assert ours.stats.norm is scipy.stats.norm
    assert ours.constants.c == 299792458


def test_a_name_that_scipy_lacks_too_raises():
    with pytest.raises(AttributeError, match="nothing"):
        _ = ours.stats.nothing
    with pytest.raises(ModuleNotFoundError, match="nothing"):
        import pyweb_tensor.scipy.nothing  # noqa: F401
