"""`pool`: from the fits of several imputations to one table."""

from __future__ import annotations

from collections.abc import Iterable

from ..analyses import pooling
from ..analyses.effects.estimates import level_for
from ..analyses.many.fits import Fits, collection_of
from ..analyses.pooling import Pooled
from ..core.errors import OptionError, issue
from ..core.front import option
from .fit import Fit, model_of


def pool(fits: Iterable[Fit] | Fits[Fit], *, level: float | None = None) -> Pooled:
    """Combine the fits of one model to several imputed data sets, by Rubin's rules.

    Args:
        fits: A fit for each imputation; or the result of `lw.fit_many`, with the column of imputations as `by`.
        level: Of the confidence intervals; by default, the first fit's.

    Returns:
        A table like a fit's. Each term has its own degrees of freedom, and its fraction of missing information.

    Examples:
        >>> fits = lw.fit_many("chl ~ age + bmi", "examples/imputed.csv", by="imputation")
        >>> lw.pool(fits).terms
        ['Intercept', 'age[40-59]', 'age[60-99]', 'bmi']
    """
    if isinstance(fits, Fits):
        collection = collection_of(fits)
        if (collection.kind, collection.models, collection.by) != ("group", 1, 1):
            raise OptionError(f"Pooling takes one model, with the column of imputations alone as {option('by')}.")
        models = list(map(collection.model_at, range(len(collection))))
        pooling.require_own_means(models[0], collection.keys[-1].name)
    else:
        given = list(fits) if isinstance(fits, Iterable) and not isinstance(fits, Fit) else [fits]
        models = [model_of(fit) for fit in given if isinstance(fit, Fit)]
        if len(models) < len(given):
            raise OptionError("Pooling takes a list of fitted models, one for each imputation.")
    if len(models) < 2:
        raise OptionError(f"Pooling needs the fits of at least two imputations, not {len(models)}.")
    pooled = pooling.pool(models, level_for(models[0], level))
    issue(pooled.notes)
    return pooled
