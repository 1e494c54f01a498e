"""The layout of each kind of result, from its JSON record."""

from typing import Any

from ..errors import counted
from .page import Page, Table, Verdict, chance, count, number, share

Record = dict[str, Any]
MOST_ROWS = 200  # of a penalised fit's table


def _notes(record: Record) -> list[str]:
    return [note["message"] for note in record["notes"]]


def _errors(errors: Record) -> str:
    kind, reference = errors["kind"], f"t on {count(errors['df'])} df"
    if kind == "cluster":
        return f"clustered ({' and '.join(map(count, errors['clusters']))} clusters), {reference}"
    if kind == "hac":
        return f"HAC (Newey-West, Bartlett kernel, {counted(errors['lags'], 'lag')}), {reference}"
    return f"{kind.upper() if kind.startswith('hc') else kind}, {reference}"


def _method(penalty: Record | None) -> str:
    if not penalty:
        return "Least squares"
    if penalty.get("alpha") == 0:
        return "Non-negative least squares"
    if penalty["name"] == "GaussianPrior":
        return f"Gaussian prior (lambda {number(penalty['lam'])})"
    name, details = penalty["name"].replace("Net", " net"), [f"alpha {number(penalty['alpha'])}"]
    details += [f"l1_ratio {number(penalty['l1_ratio'])}"] * (penalty["name"] == "ElasticNet")
    details += ["unstandardised"] * (not penalty["standardize"]) + ["non-negative"] * penalty["positive"]
    return f"{name} ({', '.join(details)})"


def _solver(solver: Record) -> list[str]:
    if solver["name"] == "direct" and solver["converged"]:
        return []
    outcome = "converged in" if solver["converged"] else "DID NOT CONVERGE, stopped after"
    gap = "" if solver["duality_gap"] is None else f", duality gap {number(solver['duality_gap'], 2)}"
    return [f"Solver: {solver['name']}, {outcome} {counted(solver['iterations'], 'iteration')}{gap}"]


def _coefficients(record: Record) -> list[str | Table]:
    kind, level, rows = record["errors"]["kind"], f"{100 * record['level']:g}%", record["coefficients"]
    columns: dict[str, Any] = {"estimate": ("Estimate", number)}
    if kind != "none":
        columns["std_error"] = "Posterior SD" if kind == "posterior" else "Std. error", number
        if kind != "posterior":
            columns |= {
                "t": ("t", lambda t: "-" if t is None else f"{t:.2f}" if abs(t) < 1e6 else f"{t:.2e}"),
                "p": ("p", chance),
            }
        columns |= {"ci_low": (f"{level} low", number), "ci_high": (f"{level} high", number)}
    if "standardized" in rows[0]:
        columns["standardized"] = "Standardised", lambda value: number(value, 4)
    hidden = []
    if record["penalty"] and len(rows) > 50:
        nonzero = [row for row in rows if row["estimate"] != 0]
        hidden += [f"{counted(len(rows) - len(nonzero), 'term')} with coefficient 0"] * (len(nonzero) < len(rows))
        hidden += [f"{len(nonzero) - MOST_ROWS:,} more that are not 0"] * (len(nonzero) > MOST_ROWS)
        rows = nonzero[:MOST_ROWS]
    table = Table(
        ["Term", *(title for title, _ in columns.values())],
        [[row["term"], *(write(row[key]) for key, (_, write) in columns.items())] for row in rows],
    )
    return [table, *[f"Not shown: {' and '.join(hidden)}."] * bool(hidden)]


def fit(record: Record) -> Page:
    rows = f"{counted(record['n'], 'row')} used, {record['n_dropped']:,} dropped"
    rows += "".join(
        f"; {option}: {record[option].strip('()')}" for option in ("weights", "frequency") if record[option]
    )
    kind, above = record["errors"]["kind"], [rows]
    if kind == "posterior":
        above.append("Intervals are credible intervals")
    elif kind != "none":
        above.append(f"Standard errors: {_errors(record['errors'])}")
    r_squared = "R-squared" if record["centred"] else "R-squared (uncentred)"
    below = [
        f"Sigma {number(record['sigma'])} on {count(record['df_resid'])} {'effective ' * bool(record['penalty'])}df; "
        f"RSS {number(record['rss'])}; MSE {number(record['mse'])}",
        f"{r_squared} {share(record['r_squared'])}; adjusted {share(record['adj_r_squared'])}",
        f"Log-likelihood {number(record['log_likelihood'])}; AIC {number(record['aic'])}; BIC {number(record['bic'])}",
    ]
    if record["f_df"]:
        below.insert(
            2, f"All slopes zero: {_f_test(record['f'], record['f_df'], record['errors']['df'], record['f_p'])}"
        )
    parts = [*above, *_solver(record["solver"]), *_coefficients(record), *below]
    return Page(f"{_method(record['penalty'])}: {record['formula']}", parts, _notes(record))


def _f_test(f: float | None, df: int, df_resid: float, p: float | None) -> str:
    return "undefined" if f is None else f"F {number(f, 5)} on {df:,} and {count(df_resid)} df, p {chance(p)}"


def score(record: Record) -> Page:
    row = [*(number(record[name]) for name in ("mae", "mse", "rmse", "rss")), share(record["r_squared"])]
    table = Table(["Rows", "MAE", "MSE", "RMSE", "RSS", "R-squared"], [[count(record["n"]), *row]])
    return Page("Score", [table], _notes(record))


def _evidence(name: str, found: Record) -> str:
    if name == "collinearity":
        vif = sorted(((value, term) for term, value in found["vif"].items() if value is not None), reverse=True)
        largest = ", ".join(f"{term} {number(value, 3)}" for value, term in vif[:5])
        return (
            f"largest VIF or GVIF: {largest}; condition number {number(found['condition_number'], 3)}" if vif else "VIF"
        )
    if name == "influence":
        return f"largest Cook's distance {number(found['max_cooks'], 3)}"
    if found["p"] is None:
        return str(found["test"])
    p = f"two-sided p {chance(found['p_two_sided'])}" if name == "independence" else f"p {chance(found['p'])}"
    return f"{found['test']} {number(found['statistic'], 4)}, {p}"


def checks(record: Record) -> Page:
    parts = [
        Verdict(name.replace("_", " ").capitalize(), found["verdict"], _evidence(name, found), found["advice"])
        for name, found in record.items()
        if name != "notes"
    ]
    return Page("Assumption checks", parts, _notes(record))


def anova(record: Record) -> Page:
    rows = [
        [row["term"], count(row["df"]), number(row["sum_sq"]), number(row["f"], 5), chance(row["p"])]
        for row in record["rows"]
    ]
    table = Table(["Term", "df", "Sum of squares", "F", "p"], rows[:-1], [[*rows[-1][:3], "", ""]])
    title = f"Analysis of variance, type {record['type']}: {record['formula']}"
    return Page(title, [f"Errors: {_errors(record['errors']).partition(', t on')[0]}", table], _notes(record))


def joint_test(record: Record) -> Page:
    result = _f_test(record["f"], record["df"], record["df_resid"], record["p"])
    return Page(
        f"Wald test of {'; '.join(record['hypotheses'])}",
        [f"{result} ({record['errors']['kind']} errors)"],
        _notes(record),
    )


def comparison(record: Record) -> Page:
    models, rows = record["models"], []
    by_term = [{row["term"]: row for row in model["coefficients"]} for model in models]

    def estimate(row: Record | None) -> str:
        stars = (
            sum(row["p"] < bar for bar in (0.05, 0.01, 0.001))
            if row and record["stars"] and row["p"] is not None
            else 0
        )
        return number(row["estimate"], 4) + "*" * stars if row else ""

    for term in record["terms"]:
        found = [table.get(term) for table in by_term]
        rows.append([term, *map(estimate, found)])
        rows.append(
            ["", *(f"({number(row['std_error'], 4)})" if row and row["std_error"] is not None else "" for row in found)]
        )
    footer = [
        ["Response", *(model["formula"].partition("~")[0].strip() for model in models)],
        ["Errors", *(model["errors"]["kind"] for model in models)],
        ["Rows", *(count(model["n"]) for model in models)],
        ["R-squared", *(share(model["r_squared"]) for model in models)],
        ["Adjusted R-squared", *(share(model["adj_r_squared"]) for model in models)],
        ["Sigma", *(number(model["sigma"], 4) for model in models)],
        *(
            [name.upper(), *("-" if value is None else f"{value:.2f}" for value in record[name])]
            for name in ("aic", "bic")
        ),
    ]
    legend = "Standard errors are in brackets." + " * p < 0.05, ** p < 0.01, *** p < 0.001." * record["stars"]
    tests = [
        f"{t['larger']} against {t['smaller']}: "
        f"{_f_test(t['f'], t['df'], t['df_resid'], t['p'])} ({t['errors']} errors)"
        for t in record["tests"]
    ]
    return Page("Model comparison", [Table(["", *record["names"]], rows, footer), legend, *tests], _notes(record))


def _marks(value: float, best: float | None, simple: float | None) -> str:
    return ", ".join(["min"] * (value == best) + ["1se"] * (value == simple))


def path(record: Record) -> Page:
    alphas, validated, chosen = (
        record["alphas"],
        record["cv_mean"] is not None,
        (record["alpha_min"], record["alpha_1se"]),
    )
    rows = [
        [number(alpha, 4), count(record["nonzero"][i])]
        + ([number(record["cv_mean"][i]), number(record["cv_se"][i], 4), _marks(alpha, *chosen)] if validated else [])
        for i, alpha in enumerate(alphas)
        if i % -(-len(alphas) // 12) == 0 or i == len(alphas) - 1 or alpha in chosen
    ]
    name = {0: "Ridge", 1: "Lasso"}.get(record["l1_ratio"], f"Elastic net (l1_ratio {record['l1_ratio']:g})")
    worst = number(max(gap or 0.0 for gap in record["gaps"]), 2)
    parts: list[str | Table] = [
        f"{counted(record['n'], 'row')}; {len(rows)} of {len(alphas)} alphas shown; largest duality gap {worst}",
        Table(["Alpha", "Non-zero", *["CV error", "Std. error", ""] * validated], rows),
        *[f"alpha_min {number(chosen[0])}; alpha_1se {number(chosen[1])}"] * validated,
    ]
    return Page(f"{name} path: {record['formula']}", parts, _notes(record))


def degree_choice(record: Record) -> Page:
    rows = [
        [str(degree), number(mean), number(error, 4), _marks(degree, record["degree_min"], record["degree_1se"])]
        for degree, mean, error in zip(record["degrees"], record["cv_mean"], record["cv_se"])
    ]
    title = f"Degree of {record['variable']} in {record['formula']}"
    return Page(title, [Table(["Degree", "CV error", "Std. error", ""], rows)], _notes(record))


def race(record: Record) -> Page:
    def small(value: float | None) -> str:
        return "-" if value is None else f"{value:.1e}"

    rows = [
        [
            row["name"],
            count(row["iterations"]),
            f"{row['seconds']:.4f}",
            small(row["gap"]),
            small(row["distance"]),
            "yes" if row["converged"] else "NO",
        ]
        for row in record["rows"]
    ]
    table = Table(["Solver", "Iterations", "Seconds", "Gap", "Distance", "Converged"], rows)
    legend = "Gap: the objective less its minimum. Distance: from the optimum, relative to its length."
    return Page(f"Race: {record['formula']}", [table, legend], _notes(record))


def _confusion(record: Record, rows: str) -> list[str | Table]:
    classes = list(map(str, record["classes"]))
    table = Table(
        ["True \\ predicted", *classes], [[name, *map(count, row)] for name, row in zip(classes, record["confusion"])]
    )
    return [f"Accuracy {record['accuracy']:.1%} on {counted(record['n'], rows)}", table]


def accuracy(record: Record) -> Page:
    return Page("Classification score", _confusion(record, "row"), _notes(record))


def classifier(record: Record) -> Page:
    parts: list[str | Table] = [*_solver(record["solver"]), *_confusion(record["train"], "training row")]
    if record["test"]:
        parts[-1:] = _confusion(record["test"], "test row")
    if record["centroids"]:
        parts.append(
            Table(["Class", "Centroid"], [[str(c), number(v)] for c, v in zip(record["classes"], record["centroids"])])
        )
    notes = _notes(record) + (_notes(record["test"]) if record["test"] else [])
    return Page(f"Classifier ({record['method']} method): {record['formula']}", parts, list(dict.fromkeys(notes)))
