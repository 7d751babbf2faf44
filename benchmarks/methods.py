"""The search methods side by side: `python -m benchmarks.methods`."""

import tempfile

import tracker
from benchmarks.harness import NANTES

METHODS = ("paper", "ils", "lasso", "elastic_net")
SEEDS = (11, 12, 13)


def compare(name: str, study: object, truth: set[str], folder: str, methods=METHODS) -> None:
    store, lines = tracker.Store(folder), {}
    for method in methods:
        search = tracker.run(study, store=folder, overrides=[f"search.method={method}"], fresh=True)
        best = store.optima(search).iloc[0]
        fits = store.list().set_index("search_id").loc[search.search_id, "n_runs"]
        found = set(best["variables"].split(","))
        recovered = f"{len(found & truth)} of {len(truth)}" if truth else ""
        lines[method] = best["objective"], fits, search.seconds, len(found), recovered
    lowest = min(aic for aic, *_ in lines.values())
    for method, (aic, fits, seconds, size, recovered) in lines.items():
        figures = f"{aic:,.1f} | {aic - lowest:,.1f} | {fits:,} | {seconds:.1f} | {size}"
        print(f"| {name} | `{method}` | {figures} | {recovered} |", flush=True)


def main() -> None:
    print("| Data | Method | Best AIC | Above the best | Fits | Seconds | Variables | True found |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        compare("Nantes", NANTES / "location.toml", set(), folder)
        for seed in SEEDS:
            region = tracker.generate_region(seed=seed)
            compare(f"Generated, seed {seed}", region.study, set(region.truth), folder)
        study = region.study
        kept = list(dict.fromkeys([*region.truth, *study["variables"]]))[:25]
        study["variables"] = {name: study["variables"][name] for name in kept}
        truth = set(region.truth)
        compare("The last, 25 variables", study, truth, folder, ("ils", "exhaustive"))


if __name__ == "__main__":
    main()
