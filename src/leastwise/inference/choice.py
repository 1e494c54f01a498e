"""From the options `errors`, `cluster`, `lags`, `order` and `panel` to a covariance."""

from ..core.errors import OptionError, Unsupported, require_choice, require_count
from ..core.front import option, options
from .clustered import Clustered
from .covariance import Covariance, KenwardRoger, Lags
from .design_based import DesignBased
from .few_clusters import BiasReduced, ClusteredByDefault, Jackknife
from .hac import DriscollKraay, NeweyWest, PanelNeweyWest, Prewhitened
from .heteroskedastic import POWERS, Heteroskedastic

OVER_TIME = ["hac", "driscoll-kraay"]
CLUSTERED = ["cluster", "cr2", "cr3"]
KINDS = ["classical", *POWERS, *OVER_TIME, *CLUSTERED, KenwardRoger.kind, DesignBased.kind]


def choose_covariance(
    errors: str | None,
    *,
    clusters: tuple[str, ...],
    lags: Lags,
    order: str | None,
    panel: str | None,
    frequencies: bool,
    has_leverage: bool,
) -> Covariance | None:
    """The covariance that the options ask for, or None for the estimator's own. Columns are named for messages."""
    kind = errors.lower() if isinstance(errors, str) else errors
    if kind is None:
        kind = "cluster" if clusters else "classical"
    require_choice("errors", kind, KINDS)
    if lags is not None:
        _require_lags(lags, kind, panel)
    if kind == DesignBased.kind:
        raise OptionError(f"{options(errors=kind)} is for a survey: give {option('sampling')} or {option('strata')}.")
    if errors is None and len(clusters) == 1 and has_leverage:
        return ClusteredByDefault(clusters)
    if kind in CLUSTERED:
        return _clustered(kind, clusters)
    if clusters:
        remedy = f"Leave {option('errors')} out, or make it cr2 or cr3."
        raise Unsupported(option("cluster"), options(errors=kind), remedy)
    if kind == KenwardRoger.kind:
        return KenwardRoger()
    if kind == "hac" and frequencies:
        raise Unsupported("HAC errors", option("frequency"), "They need one row for each period.")
    if kind == "hac" and panel:
        assert lags != "auto"
        return PanelNeweyWest(lags, order, panel)
    if kind == "hac":
        return Prewhitened(order, required=lags == "auto") if lags is None or lags == "auto" else NeweyWest(lags, order)
    if kind == "driscoll-kraay":
        if order is None:
            raise OptionError(f"Driscoll-Kraay errors need the column of periods: give it as {option('order')}.")
        assert lags != "auto"
        return DriscollKraay(lags, order)
    return Heteroskedastic(kind) if kind in POWERS else None


def survey_covariance(errors: str | None, clusters: tuple[str, ...], lags: Lags, stratified: bool) -> Covariance | None:
    """The design's covariance; None if the options ask for another sandwich, which sampling weights also allow."""
    kind = DesignBased.kind if errors is None else str(errors).lower()
    require_choice("errors", kind, KINDS)
    if kind == "classical" or (stratified and kind != DesignBased.kind):
        setting = option("strata" if stratified else "sampling")
        raise Unsupported(options(errors=kind), setting, f"Leave {option('errors')} out, for those of the design.")
    if kind != DesignBased.kind:
        return None
    if lags is not None:
        _require_lags(lags, kind, None)
    if len(clusters) > 1:
        raise Unsupported("Two-way clusters", "a survey's design", "Give only those that were drawn first.")
    return DesignBased(clusters)


def _require_lags(lags: int | str, kind: str, panel: str | None) -> None:
    if not isinstance(lags, str):
        require_count("lags", lags, 0)
    elif lags != "auto":
        raise OptionError(f"lags must be a whole number or 'auto', not {lags!r}.")
    if kind not in OVER_TIME:
        kinds = f"{options(errors='hac')} and {options(errors='driscoll-kraay')}"
        raise OptionError(f"{option('lags')} applies only to {kinds}. Add one, or leave it out.")
    if lags == "auto" and (panel or kind != "hac"):
        other = option("panel") if kind == "hac" else options(errors=kind)
        raise Unsupported(options(lags="auto"), other, "It is for one series. Give a number of lags.")


def _clustered(kind: str, clusters: tuple[str, ...]) -> Covariance:
    if not clusters:
        raise OptionError(f"{options(errors=kind)} needs the clusters: give {option('cluster')} a column.")
    if kind == "cluster":
        return Clustered(clusters)
    if len(clusters) > 1:
        remedy = f"It takes one way of clustering. Give one column, or leave {option('errors')} out."
        raise Unsupported(options(errors=kind), "two-way clusters", remedy)
    return BiasReduced(clusters[0]) if kind == "cr2" else Jackknife(clusters[0])
